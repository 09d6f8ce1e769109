package present

import (
	"strings"
	"unicode/utf8"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
)

func Key(name []byte, cut bool) api.Key {
	if utf8.Valid(name) {
		return api.Key{Text: string(name), Cut: cut}
	}
	return api.Key{Text: strings.ToValidUTF8(string(name), "\ufffd"), Base64: name, Cut: cut}
}

func ReportedKey(k usage.Key) api.Key {
	key := Key(k.Name, k.Cut)
	key.Database = k.Database
	return key
}
