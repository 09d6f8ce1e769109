package check

import (
	"errors"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

var validHost = regexp.MustCompile(`^[A-Za-z0-9._:%-]{1,253}$`).MatchString

// ParseGatewayURL reads an address at which applications connect.
func ParseGatewayURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSuffix(strings.TrimSpace(text), "/"))
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Port() == "" || !validHost(u.Hostname()) || *u != (url.URL{Scheme: u.Scheme, Host: u.Host}) {
		return nil, errors.New("must be redis://HOST:PORT, or rediss://HOST:PORT for TLS")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); err != nil || port == 0 {
		return nil, errors.New("must have a port from 1 to 65535")
	}
	return u, nil
}

// GatewayURL checks a pool's field url, and returns it in its normal form.
func (c *Checker) GatewayURL(text string) string {
	c.Sentence("url", text)
	u, err := ParseGatewayURL(text)
	if err != nil {
		c.Fail("url", "%v", err)
		return ""
	}
	return u.String()
}

// Addr checks that a field is HOST:PORT.
func (c *Checker) Addr(field, addr string) {
	host, digits, splitErr := net.SplitHostPort(addr)
	port, portErr := strconv.ParseUint(digits, 10, 16)
	if splitErr != nil || portErr != nil || port == 0 || !validHost(host) {
		c.Fail(field, "must be HOST:PORT")
	}
}

// ValidGatewayID reports whether a gateway may call itself id.
var ValidGatewayID = regexp.MustCompile(`^[[:print:]]{1,300}$`).MatchString
