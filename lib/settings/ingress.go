package settings

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/registry/lib/address"
)

const customCertificate = "CustomCertificate"

// Ingress configures the push Ingress.
type Ingress struct {
	IngressHost           string   `json:"ingressHost,omitempty"`
	IngressClass          string   `json:"ingressClass,omitempty"`
	WhitelistSourceRanges []string `json:"whitelistSourceRanges,omitempty"`
	HTTPS                 *HTTPS   `json:"https,omitempty"`
}

// HTTPS says where the Ingress gets its certificate.
type HTTPS struct {
	Mode        string `json:"mode"`
	CertManager struct {
		ClusterIssuerName string `json:"clusterIssuerName,omitempty"`
	} `json:"certManager,omitzero"`
	CustomCertificate struct {
		SecretName string `json:"secretName,omitempty"`
	} `json:"customCertificate,omitzero"`
}

func (i *Ingress) clean() (err error) {
	for n, typed := range i.WhitelistSourceRanges {
		network := address.Trim(typed)
		withLength := network
		if !strings.Contains(network, "/") {
			withLength += "/32"
		}
		if prefix, err := netip.ParsePrefix(withLength); err != nil || !prefix.Addr().Is4() {
			return fmt.Errorf("whitelistSourceRanges[%d]: %.60q is not an IPv4 address or network", n, typed)
		}
		i.WhitelistSourceRanges[n] = network
	}
	if err := errors.Join(cleanName("ingressHost", &i.IngressHost), cleanName("ingressClass", &i.IngressClass)); err != nil || i.HTTPS == nil {
		return err
	}
	if i.HTTPS.Mode, err = oneOf(i.HTTPS.Mode, "CertManager", customCertificate, "Disabled", "OnlyInURI"); err != nil {
		return fmt.Errorf("https.mode: %w", err)
	}
	if i.HTTPS.Mode == customCertificate && address.Trim(i.HTTPS.CustomCertificate.SecretName) == "" {
		return errors.New("https.customCertificate.secretName: is required with mode CustomCertificate")
	}
	return errors.Join(
		cleanName("https.certManager.clusterIssuerName", &i.HTTPS.CertManager.ClusterIssuerName),
		cleanName("https.customCertificate.secretName", &i.HTTPS.CustomCertificate.SecretName),
	)
}

func cleanName(field string, name *string) error {
	*name = strings.ToLower(address.Trim(*name))
	if *name != "" && len(validation.IsDNS1123Subdomain(*name)) > 0 {
		return fmt.Errorf("%s: %.100q is not a DNS name", field, *name)
	}
	return nil
}
