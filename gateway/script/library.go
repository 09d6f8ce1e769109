package script

import "strings"

// A path names something in Lua's libraries, such as "string" or "string.rep". The values
// in these tables are definitions in the folder runtime.

// libraries are the tables that a script must not get hold of. Each name maps to the library that it refers to.
var libraries = map[string]string{
	"_G": "_G", "redis": "redis", "server": "redis",
	"string": "string", "table": "table", "cjson": "cjson", "cmsgpack": "cmsgpack", "struct": "struct",
}

// replacements are called in place of the engine's functions.
var replacements = map[string]string{
	"redis.call": "call", "redis.pcall": "protectedCall", "redis.acl_check_cmd": "checkPermission",
	"redis.log": "log", "redis.set_repl": "setReplication",
	"loadstring": "refuseCode", "load": "refuseCode", "cjson.new": "newJSON",
}

// checks see the arguments of functions that can take long, or make much, in one call.
var checks = map[string]string{
	"string.rep": "checkRep", "string.sub": "checkSub", "string.format": "checkFormat", "string.byte": "checkSpread",
	"string.upper": "checkCopy", "string.lower": "checkCopy", "string.reverse": "checkCopy", "string.dump": "checkAfter",
	"string.find": "checkFind", "string.match": "checkMatch", "string.gsub": "checkReplace",
	"string.gmatch": "checkMatches", "string.gfind": "checkMatches",

	"table.concat": "checkConcat", "table.insert": "checkInsert", "table.remove": "checkRemove", "table.sort": "checkSort",
	"table.maxn": "checkAfter", "table.foreach": "checkAfter", "table.foreachi": "checkAfter", "unpack": "checkSpread",

	"cjson.encode": "checkEncode", "cjson.decode": "checkDecode",
	"cmsgpack.pack": "checkPack", "cmsgpack.unpack": "checkUnpack", "cmsgpack.unpack_one": "checkUnpack", "cmsgpack.unpack_limit": "checkUnpack",
	"struct.pack": "checkFormat", "struct.unpack": "checkStruct", "struct.size": "checkStruct",

	"redis.sha1hex": "checkHash", "redis.error_reply": "checkHash", "collectgarbage": "checkCollect",
}

// viewChecks take the place of checks in a script that has a view, which is a read-only stand-in
// for a library. These functions would otherwise find it empty, or change it.
var viewChecks = map[string]string{
	"next": "checkRead", "pairs": "checkRead", "rawget": "checkRead",
	"rawset": "checkWrite", "setmetatable": "checkWrite", "table.insert": "checkInsertInView",
}

// quickWith has the number of arguments with which a function is quick, and so needs no check.
var quickWith = map[string]int{"table.insert": 2, "table.remove": 1, "string.byte": 2}

// isJSONSetting reports whether a path is a function that configures the cjson of all tenants.
func isJSONSetting(path string) bool {
	return strings.HasPrefix(path, "cjson.encode_") || strings.HasPrefix(path, "cjson.decode_")
}
