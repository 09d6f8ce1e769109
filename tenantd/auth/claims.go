package auth

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Person is who an identity provider says has signed in.
type Person struct {
	// Name is Email, or else the provider's own id for the person.
	Name string `json:"name"`
	// Email is in lower case, and empty unless the provider has verified it.
	Email  string   `json:"email,omitempty"`
	Groups []string `json:"groups,omitempty"`
	// UnverifiedEmail helps people to tell who it is. It grants nothing.
	UnverifiedEmail string `json:"unverified_email,omitempty"`
	// Hints say why Email or Groups is empty, which matters only to a person without a role.
	Hints []string `json:"hints,omitempty"`
	// Warnings describe what tenantd could not read from the provider. Any person may lack a role because of them.
	Warnings []string `json:"warnings,omitempty"`
}

// claims are the claims of an ID token, or of an answer from UserInfo.
type claims map[string]json.RawMessage

// has reports whether a claim is present and not null.
func (c claims) has(name string) bool { return c[name] != nil && string(c[name]) != "null" }

// isTrue reports whether a claim is true. It accepts a quoted boolean, which some providers send.
func (c claims) isTrue(name string) bool {
	return slices.Contains([]string{"true", "1"}, strings.Trim(string(c[name]), `"`))
}

// email returns the claim email in lower case, or "" if it cannot be an address.
func (c claims) email() (address string) {
	if json.Unmarshal(c["email"], &address) != nil || strings.ContainsFunc(address, unicode.IsControl) {
		return ""
	}
	// A letter outside ASCII is never lowered into ASCII, or the Kelvin sign could pass for the k in somebody else's address.
	return strings.Map(func(r rune) rune {
		if lower := unicode.ToLower(r); r <= unicode.MaxASCII || lower > unicode.MaxASCII {
			return lower
		}
		return r
	}, address)
}

// verification returns the name of the claim that says whether the address is verified, or "" if there is none. Entra's
// own claim, xms_edov, says that the owner of the address's domain is verified.
func (c claims) verification() string {
	for _, name := range []string{"email_verified", "xms_edov"} {
		if c.has(name) && c.email() != "" {
			return name
		}
	}
	return ""
}

// isPrivateGoogleAccount reports whether an ID token is Google's, for a mailbox that is neither Gmail nor managed
// by an organization (hd). Google goes on calling such an address verified after its holder has lost the mailbox.
func (c claims) isPrivateGoogleAccount(address string) bool {
	var issuer string
	return json.Unmarshal(c["iss"], &issuer) == nil && strings.TrimPrefix(issuer, "https://") == "accounts.google.com" &&
		!c.has("hd") && !strings.HasSuffix(address, "@gmail.com") && !strings.HasSuffix(address, "@googlemail.com")
}

// names returns a claim that is a list of names. Some providers send a single name as a plain string.
func (c claims) names(claim string) (names []string, err error) {
	if !c.has(claim) || json.Unmarshal(c[claim], &names) == nil {
		return names, nil
	}
	names = make([]string, 1)
	if json.Unmarshal(c[claim], &names[0]) != nil {
		return nil, fmt.Errorf("the claim %s is not a list of names; an admin can name another with --oidc-groups-claim", claim)
	}
	return names, nil
}

// pointsElsewhere reports whether the provider has put a pointer in place of a claim,
// as Entra does for a person in more than 200 groups.
func (c claims) pointsElsewhere(claim string) bool {
	var pointers claims
	return json.Unmarshal(c["_claim_names"], &pointers) == nil && pointers.has(claim) || claim == "groups" && c.isTrue("hasgroups")
}

// takeEmail takes the address from the first source that says whether it is verified. One source's verification is never
// applied to the other's address.
func (p *Person) takeEmail(token, info claims) {
	source := token
	if token.verification() == "" && info.verification() != "" {
		source = info
	}
	address, verification := cmp.Or(source.email(), info.email()), source.verification()
	verified := verification != "" && source.isTrue(verification)
	switch {
	case verified && token.isPrivateGoogleAccount(address):
		p.UnverifiedEmail = address
		p.Hints = append(p.Hints, fmt.Sprintf("Your address %s is that of a private Google account, so Google cannot say that it is still yours, and it gives you no role. "+
			"Sign in with a Google Workspace account or a Gmail address.", address))
	case verified:
		p.Email = address
	case address == "":
		p.Hints = append(p.Hints, "The provider sent no email address. Your account may have none, or --oidc-scopes may lack email.")
	case verification != "":
		p.UnverifiedEmail = address
		p.Hints = append(p.Hints, fmt.Sprintf("The provider has not verified your address %s, so it gives you no role. Verify it there, and sign in again.", address))
	default:
		p.UnverifiedEmail = address
		p.Hints = append(p.Hints, fmt.Sprintf("The provider does not say whether your address %s is verified (it sent no email_verified), so it gives you no role. "+
			"For Microsoft Entra, an admin can add the optional claim xms_edov to the application's ID token.", address))
	}
}

// takeGroups takes the groups from the first source that has the claim.
func (p *Person) takeGroups(token, info claims, claim string, scopes []string) (err error) {
	source := token
	if !token.has(claim) {
		source = info
	}
	p.Groups, err = source.names(claim)
	switch {
	case source.has(claim):
	case token.pointsElsewhere(claim) || info.pointsElsewhere(claim):
		p.Warnings = append(p.Warnings, "You are in too many groups for the provider to list, and it sent a pointer in their place, so no group gives you a role. "+
			"For Microsoft Entra, an admin can limit the groups claim to the groups assigned to the application, or use app roles with --oidc-groups-claim roles.")
	default:
		p.Hints = append(p.Hints, fmt.Sprintf("The provider sent no claim %s for the scopes %s, so no group gives you a role. "+
			"An admin can add that claim at the provider, or set --oidc-groups-claim or --oidc-scopes. Google sends no groups.", claim, strings.Join(scopes, ", ")))
	}
	return err
}
