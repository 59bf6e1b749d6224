// Command bare is the limit for a registry: net/http over TLS on one flat directory, with no repositories and no
// authentication. It keeps small files in memory and reads large ones in large pieces. An upload is hashed, synced
// and renamed.
//
// Its arguments are the address, the base name of a .crt and .key pair, and the directory.
package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"example.com/registry/lib/oci"
)

const smallFile = 32 << 10

type registry struct {
	dir     string
	buffers oci.Buffers
	// small has contents by file name, and uploads has each *upload by its own.
	small, uploads sync.Map
}

type upload struct {
	file *os.File
	sum  hash.Hash
}

func (g *registry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var err error
	switch name := path.Base(r.URL.Path); {
	case r.URL.Path == "/v2/":
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		err = g.send(w, r, name)
	case r.Method == http.MethodPost:
		w.Header().Set("Location", r.URL.Path+rand.Text())
		w.WriteHeader(http.StatusAccepted)
	default:
		err = g.receive(w, r, name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		w.WriteHeader(http.StatusNotFound)
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func (g *registry) send(w http.ResponseWriter, r *http.Request, name string) error {
	w.Header().Set("Content-Type", "application/octet-stream")
	if content, ok := g.small.Load(name); ok {
		w.Header().Set("Content-Length", strconv.Itoa(len(content.([]byte))))
		_, err := gatheredWriter{w, r.Context().Value(connKey{}).(*gatherer)}.Write(content.([]byte))
		return err
	}
	file, err := os.Open(filepath.Join(g.dir, name))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	w.Header().Set("Content-Length", strconv.FormatInt(info.Size(), 10))
	switch {
	case r.Method == http.MethodHead:
		w.Header().Set(oci.DigestHeader, name)
		return nil
	case info.Size() > smallFile:
		_, err = g.buffers.Copy(gatheredWriter{w, r.Context().Value(connKey{}).(*gatherer)}, file)
		return err
	}
	content, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	g.small.Store(name, content)
	return g.send(w, r, name)
}

// receive takes a piece of a blob, its end, or a manifest.
func (g *registry) receive(w http.ResponseWriter, r *http.Request, name string) error {
	open, ok := g.uploads.LoadAndDelete(name)
	if !ok {
		file, err := os.CreateTemp(g.dir, "")
		if err != nil {
			return err
		}
		open = &upload{file, sha256.New()}
	}
	u := open.(*upload)
	if _, err := g.buffers.Copy(io.MultiWriter(u.file, u.sum), r.Body); err != nil {
		return err
	}
	if r.Method == http.MethodPatch {
		g.uploads.Store(name, u)
		w.Header().Set("Location", r.URL.Path)
		w.WriteHeader(http.StatusAccepted)
		return nil
	}
	if !strings.Contains(r.URL.Path, "/manifests/") {
		name = fmt.Sprintf("sha256:%x", u.sum.Sum(nil))
	} else {
		// A pusher asks for a tag first, and could not make sense of the answer if that were found.
		name = "pushed-" + name
	}
	if err := errors.Join(u.file.Sync(), u.file.Close(), os.Rename(u.file.Name(), filepath.Join(g.dir, name))); err != nil {
		return err
	}
	w.WriteHeader(http.StatusCreated)
	return nil
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: bare ADDRESS PAIR DIRECTORY")
	}
	server := &http.Server{
		TLSConfig: &tls.Config{DynamicRecordSizingDisabled: true},
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, c.(*tls.Conn).NetConn())
		},
		Handler: &registry{dir: os.Args[3]},
	}
	plain, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(server.ServeTLS(listener{plain}, os.Args[2]+".crt", os.Args[2]+".key"))
}
