// Package registry runs CNCF Distribution on the first node, with TLS and a password.
package registry

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/crypto/bcrypt"
	"k8s.io/client-go/util/cert"

	"github.com/rekindle-dev/rekindle/plugin/snapshot/keyring"
	"github.com/rekindle-dev/rekindle/test/internal/node"
	"github.com/rekindle-dev/rekindle/test/internal/service"
)

const (
	// Service is the registry's.
	Service service.Name = "docker-registry"
	// Address is where it listens.
	Address = node.FirstIP + ":5000"
	// Repository is the one that the nodes share through.
	Repository = Address + "/rekindle/snapshots"
	// Dir holds what a node needs to use it: keys, config.json and ca.crt.
	Dir = "/etc/testenv-registry"
	// User has the password in the file of that name in Dir.
	User = "rekindle"
	// Storage holds its content.
	Storage = "/var/lib/registry"
)

const settings = `version: 0.1
log: {level: warn, accesslog: {disabled: true}}
storage:
  filesystem: {rootdirectory: ` + Storage + `}
  delete: {enabled: true}
http:
  addr: ` + Address + `
  secret: testenv
  relativeurls: true
  tls: {certificate: ` + Dir + `/ca.crt, key: ` + Dir + `/tls.key}
auth:
  htpasswd: {realm: testenv, path: ` + Dir + `/htpasswd}
`

// Start returns once the registry listens. The first call makes its credentials, and the cluster's keys.
func Start(ctx context.Context) error {
	if _, err := os.Stat(Dir); err != nil {
		if err := writeFiles(); err != nil {
			return err
		}
	}
	if err := Service.DefineWith(ctx, []string{"OTEL_TRACES_EXPORTER=none"}, "serve", Dir+"/registry.yaml"); err != nil {
		return err
	}
	if err := Service.Client().Start(ctx); err != nil {
		return err
	}
	return Service.Await(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", Address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func writeFiles() error {
	password := rand.Text()
	hash, hashErr := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	// The chain ends in its own CA.
	chain, key, err := cert.GenerateSelfSignedCertKey(node.FirstIP, nil, nil)
	if err := errors.Join(hashErr, err); err != nil {
		return err
	}
	return node.Files{
		"registry.yaml": settings,
		"ca.crt":        string(chain),
		"tls.key":       string(key),
		"htpasswd":      User + ":" + string(hash) + "\n",
		User:            password,
		"config.json":   fmt.Sprintf(`{"auths": {%q: {"username": %q, "password": %q}}}`, Address, User, password),
		"keys":          string(keyring.Ring{keyring.NewKey(time.Time{})}.Text()),
	}.Write(Dir)
}
