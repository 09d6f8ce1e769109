package main

import (
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestEmptyPoolIsNotTakenForTheDefault(t *testing.T) {
	_, err := kong.Must(new(gatewayCommand)).Parse([]string{"--gateway-token=any", "--pool", ""})
	if err == nil || !strings.Contains(err.Error(), "--pool is empty") {
		t.Errorf("got %v", err)
	}
}
