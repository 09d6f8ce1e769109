// Package auth makes and checks secrets, encrypts the ones that the registry has
// to be able to read back, and signs people in through an identity provider.
package auth

import (
	"crypto/hmac"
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

// Accepts reports, in constant time, whether a secret is the token.
func (t Token) Accepts(secret string) bool {
	hash := sha256.Sum256([]byte(secret))
	return secret != "" && subtle.ConstantTimeCompare(hash[:], t.hash[:]) == 1
}

// Hash returns an HMAC of a secret, with the token as the key.
func (t Token) Hash(secret string) string {
	return hex.EncodeToString(mac(t.hash[:], secret))
}

func mac(key []byte, text string) []byte {
	hash := hmac.New(sha256.New, key)
	hash.Write([]byte(text))
	return hash.Sum(nil)
}

// Bearer returns the token in the value of an Authorization header, or "".
func Bearer(header string) string {
	if scheme, secret, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") {
		return secret
	}
	return ""
}

const apiTokenPrefix = "lht_"

// NewAPIToken returns the secret of an API token: 192 random bits.
func NewAPIToken() string { return apiTokenPrefix + randomHex(24) }

// IsAPIToken reports whether a secret looks like one from NewAPIToken.
func IsAPIToken(secret string) bool { return strings.HasPrefix(secret, apiTokenPrefix) }

// NewSecret returns 192 random bits as text that needs no escaping in a URL.
func NewSecret() string { return "lhs_" + randomHex(24) }

// NewID returns a random identifier. It is not a secret.
func NewID() string { return randomHex(6) }

func randomHex(size int) string {
	random := make([]byte, size)
	_, _ = rand.Read(random) // never fails
	return hex.EncodeToString(random)
}
