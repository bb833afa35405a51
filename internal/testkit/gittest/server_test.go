package gittest

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// The stock client is the judge, so that these servers owe nothing to the code that they test.
func cloneWithGit(ctx context.Context, t *testing.T, server *Server) (content string, err error) {
	t.Helper()
	directory := t.TempDir()
	command := exec.CommandContext(ctx, "git", "clone", strings.Replace(server.URL, "://127", "://user:secret@127", 1), directory)
	command.Env = append(environment(), "GIT_TERMINAL_PROMPT=0", "no_proxy=*", "GIT_SSL_CAINFO="+server.CAFile,
		"GIT_SSH_COMMAND=ssh -F none -o BatchMode=yes -o IdentitiesOnly=yes -i "+server.SSHKeyFile+" -o UserKnownHostsFile="+server.KnownHostsFile)
	if err := command.Run(); err != nil {
		return "", err
	}
	data, err := os.ReadFile(filepath.Join(directory, "file"))
	return string(data), err
}

func TestStockGitClonesOnlyFromAHealthyServer(t *testing.T) {
	for name, serve := range map[string]func(*Repository, ServerOptions) *Server{
		"http": (*Repository).StartHTTP, "https": (*Repository).StartHTTPS, "ssh": (*Repository).StartSSH,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repository := New(t)
			repository.Write("file", "content")
			repository.Commit("first")
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			must(t, err)
			server := serve(repository, ServerOptions{Listener: listener, Token: "secret"})
			if !strings.Contains(server.URL, listener.Addr().String()) {
				t.Errorf("%s is not on the given listener", server.URL)
			}

			for _, fault := range []Fault{Unauthorized, Overloaded, TruncatedPack, Down} {
				server.SetFault(fault)
				if _, err := cloneWithGit(t.Context(), t, server); err == nil {
					t.Errorf("%s: the clone succeeded", fault)
				}
			}
			server.SetFault(Healthy)
			if content, err := cloneWithGit(t.Context(), t, server); content != "content" {
				t.Errorf("cloned %q, %v", content, err)
			}
		})
	}
}

func TestHangNeverAnswers(t *testing.T) {
	server := New(t).StartSSH(ServerOptions{})
	server.SetFault(Hang)
	connection, err := net.Dial("tcp", server.listener.Addr().String())
	must(t, err)
	defer connection.Close()

	must(t, connection.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
	if _, err := connection.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v, want silence", err)
	}
}
