// Package isolation holds the tests that nothing a tenant sends shows or changes
// what is another's, and that a script can do no more than its credential.
package isolation
