// Package web is the console: pages that tenantd renders, and the files that they need. It calls package service as the
// REST API does, under the same permissions.
//
// Every step is a link or a form, and works without scripts, by keyboard and at a phone's width. Scripts only draw charts and
// refresh figures. No page loads anything from another origin or has an inline script, and no request from another origin
// changes anything (console.go).
//
// Each subject's file has a route method, which adds pages and actions (route.go). A page is a GET. Its handler gets a visit,
// which is one request, and returns a reply: a template with its data, a redirect or a file (reply.go). An action is the POST
// of a form, and passes through these steps:
//
//  1. withForm parses the form (submission.go).
//  2. runOnce answers a form that was sent twice with the first copy's result (repeat.go).
//  3. authorized checks the session and the role (route.go).
//  4. confirmed, for a step that cannot be undone, tries it as a dry run and then asks the user (confirm.go).
//  5. The handler reads the inputs, calls the service, and redirects with a notice.
//  6. If the service refuses, reshowOnError shows the form's page again, with what was typed and with each error at its input
//     (errors.go, form.go). If somebody else has changed the object meanwhile, the input shows both values.
package web
