package web

import (
	"net/http"
	"time"
)

// secure reports whether the browser uses HTTPS. A client that sends a false X-Forwarded-Proto only loses its own cookies.
func (v *visit) secure() bool {
	return v.r.TLS != nil || v.r.Header.Get("X-Forwarded-Proto") == "https" || v.PublicURL != nil && v.PublicURL.Scheme == "https"
}

// cookieName adds the prefix __Host- over HTTPS, so that no other host of the domain can set the cookie.
func (v *visit) cookieName(name string) string {
	if v.secure() {
		return "__Host-" + name
	}
	return name
}

func (v *visit) cookie(name string) string {
	cookie, err := v.r.Cookie(v.cookieName(name))
	if err != nil {
		return ""
	}
	return cookie.Value
}

// setCookie sets a cookie. It uses SameSite=Lax, since a browser would not send a strict one when it returns from the
// identity provider.
func (v *visit) setCookie(name, value string, lifetime time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: v.cookieName(name), Value: value, Path: "/", MaxAge: int(lifetime.Seconds()),
		HttpOnly: true, Secure: v.secure(), SameSite: http.SameSiteLaxMode,
	})
}

func (v *visit) clearCookie(name string) { v.setCookie(name, "", -time.Second) }
