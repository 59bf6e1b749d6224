package main

import (
	"bytes"
	"net"
	"net/http"
)

// gatherer sends the TLS records of one write together.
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
