// Package auth makes and checks secrets, and encrypts the ones that the
// registry has to be able to read back.
package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"strings"
)

// Token checks a bearer token.
type Token struct{ hash [sha256.Size]byte }

// NewToken returns a Token that accepts secret.
func NewToken(secret string) Token {
	return Token{sha256.Sum256([]byte(secret))}
}

// Accepts reports, in constant time, whether the value of an Authorization
// header carries the token.
func (t Token) Accepts(header string) bool {
	secret := Bearer(header)
	hash := sha256.Sum256([]byte(secret))
	return secret != "" && subtle.ConstantTimeCompare(hash[:], t.hash[:]) == 1
}

// Bearer returns the token in the value of an Authorization header, or "".
func Bearer(header string) string {
	if scheme, secret, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") {
		return secret
	}
	return ""
}

const teamTokenPrefix = "lht_"

// NewTeamToken returns the secret of a team's token: 192 random bits.
func NewTeamToken() string { return teamTokenPrefix + randomHex(24) }

// IsTeamToken reports whether a secret looks like one from NewTeamToken.
func IsTeamToken(secret string) bool { return strings.HasPrefix(secret, teamTokenPrefix) }

// NewSecret returns 192 random bits as text that needs no escaping in a URL.
func NewSecret() string { return "lhs_" + randomHex(24) }

// NewID returns a random identifier. It is not a secret.
func NewID() string { return randomHex(6) }

func randomHex(size int) string {
	random := make([]byte, size)
	_, _ = rand.Read(random) // never fails
	return hex.EncodeToString(random)
}
