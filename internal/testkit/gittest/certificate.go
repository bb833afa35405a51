package gittest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"testing"
	"time"
)

// SelfSigned writes a certificate for the addresses, which is its own authority, and its key.
func SelfSigned(t testing.TB, addresses ...net.IP) (certFile, keyFile string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IPAddresses: addresses, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "gittest"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	write := func(kind string, content []byte) string {
		return TempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})))
	}
	return write("CERTIFICATE", certificate), write("PRIVATE KEY", key)
}
