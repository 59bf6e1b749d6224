// Package admin tests what an administrator relies on around the pull path: Unmanaged mode, upgrades of the CRDs,
// monitoring, who can read which credential, and the release package.
package admin
