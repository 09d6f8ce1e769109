package cli

import (
	"fmt"

	"example.com/leasehold/internal/secretfile"
)

// readPassword returns the one line in a file, or on standard input for "-".
func readPassword(path string) (string, error) {
	password, err := secretfile.Read(path)
	if err != nil {
		return "", fmt.Errorf("--password-file: %w", err)
	}
	return password, nil
}
