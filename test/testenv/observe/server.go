package observe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A Server is the host and port of a workload that answers in JSON.
type Server string

// ServerAt returns the server on a pod's usual port.
func ServerAt(ip string) Server { return ServerOn(ip, 8080) }

// ServerOn returns the server on a port.
func ServerOn(ip string, port int) Server { return Server(net.JoinHostPort(ip, strconv.Itoa(port))) }

var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// Ask makes one request, as soon as the server listens, and decodes its answer.
func Ask[T any](ctx context.Context, s Server, method, path, body string) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for {
		request, err := http.NewRequestWithContext(ctx, method, "http://"+string(s)+path, strings.NewReader(body))
		if err != nil {
			return answer, err
		}
		response, err := client.Do(request)
		if errors.Is(err, syscall.ECONNREFUSED) {
			// Short, because benchmarks time the first answer.
			time.Sleep(2 * time.Millisecond)
			continue
		} else if err != nil {
			return answer, err
		}
		data, err := io.ReadAll(response.Body)
		err = errors.Join(err, response.Body.Close())
		if err != nil || response.StatusCode != http.StatusOK {
			return answer, errors.Join(err, fmt.Errorf("%s %s%s: %s: %s", method, s, path, response.Status, data))
		}
		return answer, json.Unmarshal(data, &answer)
	}
}

// Eval runs Python in test/workloads/python/puppet.py, and returns the value of its last expression.
func Eval[T any](ctx context.Context, s Server, source string) (T, error) {
	return Ask[T](ctx, s, http.MethodPost, "/eval", source)
}

// Puppet is the command of that workload, which runs setup before it listens.
func Puppet(setup ...string) []string {
	return append([]string{"python3", "-u", "/app/puppet.py"}, setup...)
}
