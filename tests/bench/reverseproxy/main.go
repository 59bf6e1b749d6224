// Command reverseproxy is the agent's peer in benchmarks: httputil.ReverseProxy with pooled
// 256 KiB buffers, over HTTP/1.1 and TLS on both sides.
//
// Its arguments are the address to listen on, the base name of its certificate and key, the
// source's address and the source's CA file.
package main

import (
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"

	"example.com/registry/lib/oci"
	"example.com/registry/tests/testca"
)

type pool struct{ buffers oci.Buffers }

func (p *pool) Get() []byte       { return *p.buffers.Get() }
func (p *pool) Put(buffer []byte) { p.buffers.Put(&buffer) }

func main() {
	listen, pair, source, caFile := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	ca, err := os.ReadFile(caFile)
	if err != nil {
		log.Fatal(err)
	}
	var http1 http.Protocols
	http1.SetHTTP1(true)
	transport := testca.Transport(ca)
	transport.Protocols, transport.MaxIdleConnsPerHost = &http1, 256
	server := &http.Server{Addr: listen, Protocols: &http1, Handler: &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "https", Host: source}) },
		Transport:  transport,
		BufferPool: new(pool),
	}}
	log.Fatal(server.ListenAndServeTLS(pair+".crt", pair+".key"))
}
