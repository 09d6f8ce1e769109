package cli_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"unicode"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestMistakesAreNamed(t *testing.T) {
	sh := admin(t)
	const create = "tenants create a --team demo "
	for line, words := range map[string][]string{
		create + "--memory lots":                    {"--memory", "such as 64MiB"},
		create + "--memory 1,5GiB":                  {"--memory", "such as 64MiB"},
		create + "--memory 9EiB":                    {"--memory", "such as 64MiB"},
		create + "--memory 100GiB":                  {"short by"},
		create + "--connections 1k":                 {"--connections", "not a whole number"},
		create + "--timeout 1500us":                 {"--timeout", "whole milliseconds"},
		create + "--eviction lfu":                   {"policy.eviction: ", "volatile-lru"},
		create + "--memory 1 --connections 0":       {"\n quota.memory_bytes: must be from", "\n quota.connections: must be from"},
		"tenants create a":                          {"--team"},
		"tenants list --team nobody":                {`no team named "nobody"`},
		"tenants show a/credentials?x":              {"no tenant named"},
		"credentials revoke a ..":                   {"is not a name"},
		"teams create a --ops-per-second many":      {"--ops-per-second", "unlimited"},
		"tenants update a":                          {"nothing to change"},
		"teams update demo":                         {"nothing to change"},
		"clusters update alpha":                     {"nothing to change"},
		"clusters update alpha --label a:1,floor=3": {"--label", "zone=ZONE"},
		"clusters update alpha --password-file /":   {"--password-file", "directory"},
		"teams list --api tenantd:8080":             {"must be a URL"},
		"teams list --token wrong":                  {"does not accept the token"},
	} {
		sh.fails(line, words...)
	}
	if text := sh.fails("clusters update alpha --password-file hunter2", "no such file"); strings.Contains(text, "hunter2") {
		t.Errorf("a password given as the file shows in: %s", text)
	}
	if help := sh.prints("teams list --help", "LEASEHOLD_TOKEN"); strings.Contains(help, sh.api.Token) {
		t.Error("the help shows the token")
	}
	sh.api.Token = ""
	sh.fails("teams list", "set LEASEHOLD_TOKEN")
}

func TestPastedSettingsWork(t *testing.T) {
	sh := admin(t)
	sh.api = api.Client{URL: sh.api.URL + "/", Token: sh.api.Token + "\r\n"}
	sh.prints("teams show demo", "name demo\n")
}

// impostor returns a shell whose server gives every request the same answer.
func impostor(t *testing.T, status int, body string) shell {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body) // the test fails without it
	}))
	t.Cleanup(server.Close)
	return shell{t: t, api: api.Client{URL: server.URL, Token: "token"}}
}

func TestAnswersThatAreNotTenantds(t *testing.T) {
	t.Parallel()
	impostor(t, http.StatusBadGateway, "<html>").fails("teams list", "502 Bad Gateway", "LEASEHOLD_API")
	impostor(t, http.StatusOK, "<html>").fails("teams list", "LEASEHOLD_API")
	impostor(t, http.StatusMovedPermanently, "").fails("teams delete a", "301 Moved Permanently")

	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	shell{t: t, api: api.Client{URL: closed.URL, Token: "token"}}.fails("teams list", "no answer from tenantd at "+closed.URL, "refused")
}

func TestDeleteThatGoesOnIsNotReportedAsDone(t *testing.T) {
	t.Parallel()
	impostor(t, http.StatusAccepted, `{"name": "a", "state": "deleting"}`).prints("tenants delete a --yes", "stays listed")
}

func TestServerTextStaysText(t *testing.T) {
	t.Parallel()
	const hostile = `"a\u001b[2J\r\n\t\u007f\u009b\u202e\udb40\udc01é"`
	const spelled = `a\x1b[2J\r\n\t\x7f\u009b\u202e\U000e0001é`
	object := impostor(t, http.StatusOK, `{"name": `+hostile+`, "warnings": [`+hostile+`], "nodes": [{"problem": `+hostile+`}]}`)
	problem := impostor(t, http.StatusConflict, `{"detail": `+hostile+`, "errors": [null, {"location": `+hostile+`, "message": "x"}]}`)
	for _, text := range []string{
		object.prints("clusters show a", "name "+spelled+"\n"),
		object.prints("clusters show a --json"),
		problem.fails("clusters show a", spelled+"\n", spelled+": x\n"),
	} {
		if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("there is a control character in %q", text)
		}
	}
	var want string
	devtest.Equal(t, "decoding", json.Unmarshal([]byte(hostile), &want), nil)
	devtest.Equal(t, "the name in JSON", decode[api.Cluster](object, "clusters show a").Name, want)
}

func TestRaisedQuotaFitsOnceItLosesTheShortfall(t *testing.T) {
	sh := admin(t)
	sh.prints("tenants create raised --team demo --clusters alpha,beta")
	defer sh.prints("tenants delete raised --yes")
	sh.prints("tenants create crowding --team demo --clusters beta --memory 300MiB")
	defer sh.prints("tenants delete crowding --yes")

	const asked = 10 << 30
	refusal := sh.fails(fmt.Sprint("tenants update raised --memory ", asked), "cluster beta", "short by")
	_, exact, _ := strings.Cut(refusal, "(")
	var shortfall int
	_, err := fmt.Sscanf(exact, "%d bytes", &shortfall)
	devtest.Check(t, err)
	sh.fails(fmt.Sprint("tenants update raised --memory ", asked-shortfall+1), "short by 1 B")
	sh.prints(fmt.Sprint("tenants update raised --memory ", asked-shortfall))
}

func TestLeadingZerosDoNotMeanOctal(t *testing.T) {
	sh := admin(t)
	sh.prints("tenants create padded --team demo --connections 010 --ops-per-second 0900", "connections 10\n", "\nops-per-second 900\n")
	sh.prints("tenants delete padded --yes")
}
