package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const maxTags = 200_000

// tags reads every page, because not every registry lists in order or takes a tag as last.
// go-containerregistry refuses the second page from a private address with TLS.
func (s *Session) tags(ctx context.Context, prefixes ...string) (matching []string, err error) {
	client, err := s.authenticated(ctx, transport.PullScope)
	if err != nil {
		return nil, err
	}
	for seen, query := 0, "n=1000"; query != ""; {
		var page []string
		if page, query, err = s.tagPage(ctx, client, query); notFound(err) && seen == 0 {
			return nil, nil // nothing has been pushed yet
		} else if err != nil {
			return nil, err
		}
		if seen += max(len(page), 100); seen > maxTags {
			return nil, fmt.Errorf("the repository has over %d tags; give Rekindle one of its own", maxTags)
		}
		for _, tag := range page {
			if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(tag, prefix) }) {
				matching = append(matching, tag)
			}
		}
	}
	return matching, nil
}

// tagPage takes only the query from the link to the next page, so that it leads to no other host.
func (s *Session) tagPage(ctx context.Context, client *http.Client, query string) (tags []string, next string, err error) {
	response, err := s.request(ctx, client, http.MethodGet, "tags/list?"+query)
	if err != nil {
		return nil, "", err
	}
	defer response.Body.Close()
	if err := transport.CheckError(response, http.StatusOK); err != nil {
		return nil, "", err
	}
	var page struct{ Tags []string }
	if err := json.NewDecoder(response.Body).Decode(&page); err != nil {
		return nil, "", err
	}
	_, link, _ := strings.Cut(response.Header.Get("Link"), "<")
	link, _, _ = strings.Cut(link, ">")
	parsed, err := url.Parse(link)
	if err != nil {
		return nil, "", err
	}
	return page.Tags, parsed.RawQuery, nil
}
