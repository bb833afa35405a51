package draft

import (
	"net/http"
	"slices"
	"strings"
)

// cleanEnvironment starts a program as the agent does, since keepalived has no setting for that.
var cleanEnvironment = []string{"/usr/bin/env", "-i", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}

// WithEnvironment returns a command that runs another with only PATH and some of the agent's variables.
func WithEnvironment(variables, command []string) []string {
	return slices.Concat(cleanEnvironment, variables, command)
}

// CutEnvironment undoes WithEnvironment, and leaves any other command as it is.
func CutEnvironment(words []string) (variables map[string]string, command []string) {
	if len(words) <= len(cleanEnvironment) || !slices.Equal(words[:len(cleanEnvironment)], cleanEnvironment) {
		return nil, words
	}
	variables = map[string]string{}
	for i := len(cleanEnvironment); i < len(words); i++ {
		name, value, isVariable := strings.Cut(words[i], "=")
		if !isVariable {
			return variables, words[i:]
		}
		if !strings.HasPrefix(name, "VIPSMITH_") {
			break
		}
		variables[name] = value
	}
	return nil, words
}

// CurlStatuses lists the standard HTTP statuses for which curl succeeds, with --fail or without.
func CurlStatuses(fail bool) (statuses []int) {
	end := 600
	if fail {
		end = http.StatusBadRequest
	}
	for status := http.StatusOK; status < end; status++ {
		if http.StatusText(status) != "" {
			statuses = append(statuses, status)
		}
	}
	return statuses
}
