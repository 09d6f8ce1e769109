package web

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
)

const (
	signInPath   = "/sign-in"
	callbackPath = "/sign-in/callback"

	sessionCookie = "leasehold_session"
	// attemptCookie holds the secret of a sign-in at the provider, and the path to go to afterwards.
	attemptCookie   = "leasehold_attempt"
	attemptLifetime = 10 * time.Minute
	maxNextBytes    = 1024
)

func (c *console) routeSignIn() {
	c.router.Get(signInPath, c.serve(signInPage))
	c.router.Post(signInPath, c.serve(withForm(reshowOnError(func(v *visit) (reply, error) {
		secret, err := c.service.Access.SignInWithToken(v.ctx, v.form.text("token"))
		return v.signedIn(secret, v.form.text("next"), err)
	}, signInPage))))

	c.router.Get(access.LinkPath, c.serve(func(v *visit) (reply, error) {
		// Unless the user opened the link directly, ask first. Otherwise another site could sign its visitors in as somebody else.
		if v.r.Header.Get("Sec-Fetch-Site") != "none" {
			return show("sign-in-link", "Sign in", v.query(access.LinkParam)), nil
		}
		return v.useLink(v.query(access.LinkParam))
	}))
	c.router.Post(access.LinkPath, c.serve(withForm(reshowOnError(func(v *visit) (reply, error) { return v.useLink(v.form.text(access.LinkParam)) }, signInPage))))

	c.router.Get("/sign-in/provider", c.serve(withProvider(beginAtProvider)))
	c.router.Get(callbackPath, c.serve(withProvider(finishAtProvider)))
	c.router.Post("/sign-out", c.serve(func(v *visit) (reply, error) {
		if err := c.service.Access.SignOut(v.ctx, v.cookie(sessionCookie)); err != nil {
			return nil, err
		}
		v.clearCookie(sessionCookie)
		return redirect{signInPath, "You are signed out."}, nil
	}))
}

func signInPage(v *visit) (reply, error) { return v.signInScreen(nil), nil }

func (v *visit) signInScreen(err error) htmlPage {
	page := show("sign-in", "Sign in", struct {
		Provider bool
		Next     string
	}{v.Provider != nil, localPath(v.r.FormValue("next"))})
	if err != nil {
		page.failure = v.pageError(err)
	}
	return page
}

func (v *visit) useLink(code string) (reply, error) {
	secret, err := v.service.Access.SignInWithLink(v.ctx, code)
	if refusedAs(err, refusal.Unauthenticated) && v.resumeSession() == nil {
		return redirect{"/", "That link has been used. You are still signed in as " + v.caller.Name + "."}, nil
	} else if err != nil {
		return v.signInScreen(err), nil
	}
	return v.signedIn(secret, "/", nil)
}

func withProvider(next handler) handler {
	return func(v *visit) (reply, error) {
		if v.Provider == nil {
			return nil, &refusal.Error{Reason: refusal.NotFound, Message: "no identity provider is set up; sign in with a token"}
		}
		return next(v)
	}
}

func beginAtProvider(v *visit) (reply, error) {
	attempt := auth.NewAttempt()
	target, err := v.Provider.Begin(v.ctx, attempt, v.PublicURL.String()+callbackPath)
	if errors.Is(err, auth.ErrOtherIssuer) || errors.Is(err, auth.ErrPlainHTTP) {
		v.Log.Warn("the identity provider is set up wrongly", "error", err)
		return v.signInScreen(&refusal.Error{Reason: refusal.Unavailable, Message: err.Error()}), nil
	} else if err != nil {
		v.Log.Warn("the identity provider is not answering", "error", err)
		return v.signInScreen(&refusal.Error{
			Reason: refusal.Unavailable, Message: "the identity provider is not answering; try again, or sign in with a token",
		}), nil
	}
	v.setCookie(attemptCookie, string(attempt)+":"+url.QueryEscape(localPath(v.query("next"))), attemptLifetime)
	return redirect{to: target}, nil
}

func finishAtProvider(v *visit) (reply, error) {
	attempt, next, _ := strings.Cut(v.cookie(attemptCookie), ":")
	v.clearCookie(attemptCookie)
	person, err := v.Provider.Finish(v.ctx, auth.Attempt(attempt), v.PublicURL.String()+callbackPath, v.r.URL.Query())
	if err != nil {
		v.Log.Warn("a sign-in at the identity provider failed", "error", err)
		return v.signInScreen(&refusal.Error{Reason: refusal.Unauthenticated, Message: "the sign-in failed: " + err.Error()}), nil
	}
	next, _ = url.QueryUnescape(next) // A malformed path leads to the home page.
	secret, err := v.service.Access.SignInAs(v.ctx, person)
	return v.signedIn(secret, next, err)
}

func (v *visit) signedIn(secret, next string, err error) (reply, error) {
	if err != nil {
		return nil, err
	}
	if err := v.service.Access.SignOut(v.ctx, v.cookie(sessionCookie)); err != nil {
		return nil, err
	}
	v.setCookie(sessionCookie, secret, access.SessionLifetime)
	return redirect{to: localPath(next)}, nil
}

// resumeSession sets v.caller from the session's cookie.
func (v *visit) resumeSession() (err error) {
	secret := v.cookie(sessionCookie)
	if secret == "" {
		return &refusal.Error{Reason: refusal.Unauthenticated, Message: "sign in first"}
	}
	v.caller, err = v.service.Access.Resume(v.ctx, secret)
	return err
}

func (v *visit) toSignIn() redirect {
	next := v.self
	if query := v.r.URL.RawQuery; query != "" {
		next += "?" + query
	}
	to := redirect{to: signInPath + "?next=" + url.QueryEscape(next)}
	if v.r.Method == http.MethodPost {
		to.notice = "You were no longer signed in, so nothing was changed."
	}
	return to
}

// localPath returns next if it is a path on this site, and otherwise "/". It refuses tabs and line ends, which browsers
// drop from a URL, and backslashes, which they read as slashes.
func localPath(next string) string {
	if len(next) > maxNextBytes || !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") ||
		strings.ContainsFunc(next, func(r rune) bool { return r <= ' ' || r == '\\' || r > '~' }) {
		return "/"
	}
	return next
}
