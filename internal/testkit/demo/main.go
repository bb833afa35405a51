// Demo is the backend and the client of scripts/demo, so that it needs no web
// server to be installed.
//
//	demo serve NAME    answer every request on port 8080 with NAME
//	demo ask URL       make twelve requests, and count who answers
package main

import (
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"
)

func main() {
	switch {
	case len(os.Args) == 3 && os.Args[1] == "serve":
		answer := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, os.Args[2]) }
		log.Fatal(http.ListenAndServe(":8080", http.HandlerFunc(answer)))
	case len(os.Args) == 3 && os.Args[1] == "ask":
		if err := ask(os.Args[2]); err != nil {
			log.Fatal(err)
		}
	default:
		log.Fatal("usage: demo serve NAME | demo ask URL")
	}
}

func ask(url string) error {
	const requests = 12
	client := &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	answers := map[string]int{}
	for range requests {
		response, err := client.Get(url)
		if err != nil {
			return err
		}
		name, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if err != nil {
			return err
		}
		answers[string(name)]++
	}
	var counts []string
	for _, name := range slices.Sorted(maps.Keys(answers)) {
		counts = append(counts, fmt.Sprintf("%d from %s", answers[name], name))
	}
	fmt.Printf("%d requests to %s: %s\n", requests, url, strings.Join(counts, ", "))
	return nil
}
