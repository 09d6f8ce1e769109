package web

import (
	"net/url"
	"slices"
	"strings"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service/access"
)

// view is what every template is given.
type view struct {
	Caller      access.Caller
	Title, Self string
	Query       url.Values
	Notice      string
	Error       *pageError
	// Data is of the type that the page's template takes.
	Data any

	visit *visit
}

// rights decide which links and forms a page shows. They protect nothing, since each route authorizes its own requests.
type rights struct{ Create, SeeKeys, ManageTenant, ManagePeople, WithdrawRequest bool }

// In returns the caller's rights in a team or, where that is empty, in any.
func (v view) In(team string) rights {
	may := func(op api.Operation) bool { return v.Caller.May(op, team) }
	return rights{may(api.CreateTenant), may(api.ListKeys), may(api.UpdateTenant), may(api.AddMember), may(api.WithdrawBudgetRequest)}
}

// link is an entry in a menu.
type link struct {
	Path, Label string
	Current     bool
}

// Tab returns a menu's link. It is marked as current on its own page, and on pages whose paths start with one of below.
func (v view) Tab(label, path string, below ...string) link {
	current := v.Self == path
	for _, prefix := range below {
		current = current || strings.HasPrefix(v.Self, prefix)
	}
	return link{path, label, current}
}

// Rejects reports whether the page's error blames a parameter of its query.
func (v view) Rejects(parameter string) bool {
	return v.Error != nil && slices.ContainsFunc(v.Error.fieldErrors, func(f fieldError) bool { return f.field == parameter })
}

// RefreshURL returns the URL that loads the page again.
func (v view) RefreshURL() string { return v.Self + "?" + v.visit.r.URL.Query().Encode() }

// pager has the links to the first and the next page of a list. Each is empty if it does not apply.
type pager struct{ First, Next string }

// Pager returns a list's links, given the cursor of its next page.
func (v view) Pager(next string) (p pager) {
	query := v.visit.r.URL.Query()
	query.Del("cursor")
	if v.visit.query("cursor") != "" {
		p.First = v.Self + "?" + query.Encode()
	}
	query.Set("cursor", next)
	if next != "" {
		p.Next = v.Self + "?" + query.Encode()
	}
	return p
}
