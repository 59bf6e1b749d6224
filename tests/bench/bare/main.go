// Command bare is the limit for serving a large blob: net/http over TLS with one file, no routing
// and no authentication. It reads in large pieces and sends the TLS records of each together.
//
// Its arguments are the address, the base name of a .crt and .key pair, and the file.
package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"

	"example.com/registry/lib/oci"
)

type gatherer struct {
	net.Conn
	gathering bool
	records   bytes.Buffer
}

func (g *gatherer) Write(p []byte) (int, error) {
	if g.gathering {
		return g.records.Write(p)
	}
	return g.Conn.Write(p)
}

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return &gatherer{Conn: c}, err
}

type gatheredWriter struct {
	w    http.ResponseWriter
	conn *gatherer
}

func (g gatheredWriter) Write(p []byte) (int, error) {
	g.conn.gathering = true
	n, err := g.w.Write(p)
	if g.conn.gathering = false; err == nil {
		_, err = g.conn.records.WriteTo(g.conn.Conn)
	}
	return n, err
}

type connKey struct{}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: bare ADDRESS PAIR FILE")
	}
	info, err := os.Stat(os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	var buffers oci.Buffers
	server := &http.Server{
		TLSConfig: &tls.Config{DynamicRecordSizingDisabled: true},
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, c.(*tls.Conn).NetConn())
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			file, err := os.Open(os.Args[3])
			if err != nil {
				log.Fatal(err)
			}
			defer func() { _ = file.Close() }()
			w.Header().Set("Content-Length", strconv.FormatInt(info.Size(), 10))
			if _, err := buffers.Copy(gatheredWriter{w, r.Context().Value(connKey{}).(*gatherer)}, file); err != nil {
				log.Print(err)
			}
		}),
	}
	plain, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(server.ServeTLS(listener{plain}, os.Args[2]+".crt", os.Args[2]+".key"))
}
