package rest

import (
	"bytes"
	"encoding/json"
	"mime"
	"net/http"
	"strconv"
	"strings"
)

// farOut is beyond the range of every field, and fits in an int64.
const farOut = 1 << 62

// assumeJSON lets `curl -d` work, which calls every body a form. No page on
// another site can use that, since REST takes a header and never a cookie.
func assumeJSON(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // huma reports a bad one
		if strings.HasPrefix(r.URL.Path, "/v1/") && kind == "application/x-www-form-urlencoded" {
			r = r.Clone(r.Context())
			r.Header.Set("Content-Type", "application/json")
		}
		next.ServeHTTP(w, r)
	})
}

// unmarshalBody is json.Unmarshal, but agrees with the OpenAPI document that
// 1e8 and 64.0 are integers, and ignores a byte order mark.
func unmarshalBody(text []byte, into any) error {
	var whole json.RawMessage // unlike a Decoder, Unmarshal refuses trailing text
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &whole); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(whole))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	plain, err := json.Marshal(plainNumbers(value))
	if err != nil {
		return err
	}
	return json.Unmarshal(plain, into)
}

// plainNumbers rewrites a value's numbers so that whole ones encode as digits
// alone. A float64 is exact for every field's range. A number too large to
// decode is clamped, so that its field's own check refuses it by name.
func plainNumbers(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for name, member := range v {
			v[name] = plainNumbers(member)
		}
	case []any:
		for i, element := range v {
			v[i] = plainNumbers(element)
		}
	case json.Number:
		n, _ := strconv.ParseFloat(string(v), 64) // an infinity where it overflows
		return min(max(n, -farOut), farOut)
	}
	return value
}
