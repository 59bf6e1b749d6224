// Package conformance tests the store against what we did not write: the OCI conformance suite,
// stock distribution, crane and skopeo, the kernel's kill -9, and real filesystems.
package conformance
