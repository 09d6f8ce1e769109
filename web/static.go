package web

import (
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// serveStatic lets a browser keep a file for as long as its content is the same.
func serveStatic(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, "/")
	content, err := fs.ReadFile(files, name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, xxhash.Sum64(content)))
	http.ServeFileFS(w, r, files, name)
}
