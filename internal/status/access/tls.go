package access

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/vipsmith/vipsmith/internal/text/textfile"
)

// readKeyPair reads a certificate chain and its key, both in PEM.
func readKeyPair(certFile, keyFile string) (*tls.Certificate, error) {
	chain, chainErr := readPEM(certFile)
	key, keyErr := readPEM(keyFile)
	if err := cmp.Or(chainErr, keyErr); err != nil {
		return nil, fmt.Errorf("cannot read the status certificate: %w", err)
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s are not a certificate and its unencrypted key, in PEM: %w", certFile, keyFile, err)
	}
	return &pair, nil
}

// CheckKeyPair also fails for a certificate that has expired.
func CheckKeyPair(certFile, keyFile string) error {
	pair, err := readKeyPair(certFile, keyFile)
	if err == nil && time.Now().After(pair.Leaf.NotAfter) {
		return fmt.Errorf("the status certificate %s expired on %s: renew it", certFile, pair.Leaf.NotAfter.Format(time.DateOnly))
	}
	return err
}

func readPEM(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return textfile.PEM(data), err
}

// ServerTLS serves the files' certificate. While they are unusable, as between
// the two writes of a renewal, it serves the last one that it could read.
func ServerTLS(certFile, keyFile string) *tls.Config {
	var last atomic.Pointer[tls.Certificate]
	current := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := readKeyPair(certFile, keyFile)
		if err == nil {
			last.Store(pair)
		} else if pair = last.Load(); pair == nil {
			return nil, err
		}
		return pair, nil
	}
	_, _ = current(nil) // the first handshake may come in the middle of a renewal
	return &tls.Config{GetCertificate: current}
}

// ClientTLS trusts the authorities of a file or, if none is named, the system's.
func ClientTLS(caFile string) (*tls.Config, error) {
	if caFile == "" {
		return &tls.Config{}, nil
	}
	certificates, err := readPEM(caFile)
	if err != nil {
		return nil, fmt.Errorf("cannot read the agents' CA certificates: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("%s holds no certificate: give a file in PEM", caFile)
	}
	return &tls.Config{RootCAs: roots}, nil
}
