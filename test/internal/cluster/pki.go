package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"time"

	"github.com/rekindle-dev/rekindle/test/internal/node"
)

// A credential is the name of a certificate and its key.
type credential string

func (c credential) cert() string { return CredentialDir + "/" + string(c) + ".crt" }
func (c credential) key() string  { return CredentialDir + "/" + string(c) + ".key" }

const (
	caCredential             credential = "ca"
	servingCredential        credential = "serving"
	serviceAccountCredential credential = "service-accounts"
	adminCredential          credential = "admin"
)

func kubeletCredential(n node.Number) credential { return credential(n.Name()) }

type authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

func newAuthority() (authority, error) {
	if err := os.MkdirAll(CredentialDir, 0o700); err != nil {
		return authority{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "rekindle-test-ca"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	return authority{}.sign(caCredential, template)
}

func (a authority) issueClient(name credential, user, group string) error {
	_, err := a.sign(name, &x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: []string{group}},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	return err
}

func (a authority) issueServer(name credential, addresses ...string) error {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: string(name)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, address := range addresses {
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(address))
	}
	_, err := a.sign(name, template)
	return err
}

// sign makes a key and its certificate, and saves both. The zero authority self-signs.
func (a authority) sign(name credential, template *x509.Certificate) (authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return authority{}, err
	}
	if a.key == nil {
		a = authority{cert: template, key: key}
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().AddDate(1, 0, 0)
	certDER, err := x509.CreateCertificate(rand.Reader, template, a.cert, key.Public(), a.key)
	if err != nil {
		return authority{}, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return authority{}, err
	}
	cert, err := x509.ParseCertificate(certDER)
	return authority{cert: cert, key: key}, errors.Join(err,
		os.WriteFile(name.cert(), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600),
		os.WriteFile(name.key(), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}), 0o600),
	)
}
