package registry

import (
	"context"
	"fmt"

	dockerconfig "github.com/docker/cli/cli/config"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// dockerConfig is the directory of a config.json, which may name credential helpers.
type dockerConfig string

func (dir dockerConfig) Resolve(target authn.Resource) (authn.Authenticator, error) {
	file, err := dockerconfig.Load(string(dir))
	if err != nil {
		return nil, err
	}
	host := target.RegistryStr()
	if host == name.DefaultRegistry {
		host = authn.DefaultAuthKey
	}
	found, err := file.GetAuthConfig(host)
	if err != nil {
		return nil, fmt.Errorf("get the credentials that %s names: %w", file.Filename, err)
	}
	credentials := authn.AuthConfig{
		Username: found.Username, Password: found.Password, IdentityToken: found.IdentityToken, RegistryToken: found.RegistryToken,
	}
	if credentials == (authn.AuthConfig{}) {
		return authn.Anonymous, nil
	}
	return authn.FromConfig(credentials), nil
}

// ResolveContext leaves a helper that hangs behind.
func (dir dockerConfig) ResolveContext(ctx context.Context, target authn.Resource) (authn.Authenticator, error) {
	var auth authn.Authenticator
	done := make(chan error, 1)
	go func() {
		var err error
		auth, err = dir.Resolve(target)
		done <- err
	}()
	select {
	case err := <-done:
		return auth, err
	case <-ctx.Done():
		return nil, fmt.Errorf("the credential helper has not answered: %w", context.Cause(ctx))
	}
}
