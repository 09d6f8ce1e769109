package auth

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/hex"
	"errors"
	"fmt"
)

// Key encrypts secrets for the registry, with AES-256-GCM.
type Key struct{ aead cipher.AEAD }

// ParseKey reads a key from 64 hex digits.
func ParseKey(digits string) (Key, error) {
	raw, err := hex.DecodeString(digits)
	if err != nil || len(raw) != 32 {
		return Key{}, errors.New("the encryption key must be 64 hex digits; make one with: openssl rand -hex 32")
	}
	return newKey(raw)
}

// DeriveKey returns a key that only the holder of a secret can make, for one purpose.
func DeriveKey(secret, purpose string) (Key, error) { return newKey(mac([]byte(secret), purpose)) }

func newKey(raw []byte) (Key, error) {
	block, err := aes.NewCipher(raw)
	if err != nil {
		return Key{}, fmt.Errorf("use the encryption key: %w", err)
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return Key{}, fmt.Errorf("use the encryption key: %w", err)
	}
	return Key{aead}, nil
}

// Seal encrypts a secret. The result opens only for the same owner, so that
// it is of no use in another row.
func (k Key) Seal(secret, owner string) []byte {
	return k.aead.Seal(nil, nil, []byte(secret), []byte(owner))
}

// Open decrypts the result of Seal.
func (k Key) Open(sealed []byte, owner string) (string, error) {
	secret, err := k.aead.Open(nil, nil, sealed, []byte(owner))
	if err != nil {
		return "", errors.New("it was stored under another encryption key")
	}
	return string(secret), nil
}
