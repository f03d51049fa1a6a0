// A server that keeps Go's runtime busy: server ADDRESS [CERTIFICATE KEY]
package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"
	"unsafe"
)

type node struct {
	next *node
	data [100]byte
}

// The order of such a map depends on the hashes of addresses.
func walkPointers() (sum int) {
	nodes := map[*node]int{}
	for i := 0; i < 300; i++ {
		nodes[&node{}] = i
	}
	for _, value := range nodes {
		sum = sum*31 + value
	}
	return sum
}

// Some of these keys have the value of an address in each variant.
func walkIntegers() (sum int) {
	numbers := map[int]int{}
	for key := 0; key < 1<<47; key += 1 << 35 {
		numbers[key] = key
	}
	for _, value := range numbers {
		sum = sum*31 + value>>35
	}
	return sum
}

func main() {
	page := make([]byte, 4096)
	http.HandleFunc("/", func(out http.ResponseWriter, _ *http.Request) { out.Write(page) })
	http.HandleFunc("/work", func(out http.ResponseWriter, _ *http.Request) {
		<-time.After(time.Millisecond)
		fmt.Fprintln(out, walkPointers())
	})
	http.HandleFunc("/integers", func(out http.ResponseWriter, _ *http.Request) { fmt.Fprintln(out, walkIntegers()) })
	http.HandleFunc("/collections", func(out http.ResponseWriter, _ *http.Request) {
		var statistics runtime.MemStats
		runtime.ReadMemStats(&statistics)
		fmt.Fprintln(out, statistics.NumGC)
	})
	http.HandleFunc("/memory", func(out http.ResponseWriter, _ *http.Request) {
		var statistics runtime.MemStats
		runtime.ReadMemStats(&statistics)
		fmt.Fprintf(out, "%+v\n", statistics)
	})
	http.HandleFunc("/leak", func(out http.ResponseWriter, request *http.Request) { fmt.Fprintf(out, "%p\n", request) })
	http.HandleFunc("/peek", func(out http.ResponseWriter, request *http.Request) {
		address, _ := strconv.ParseUint(request.URL.RawQuery, 16, 64)
		fmt.Fprintln(out, *(*byte)(unsafe.Pointer(uintptr(address))))
	})
	server := &http.Server{Addr: os.Args[1]}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	go func() {
		<-stop
		server.Shutdown(context.Background())
	}()
	if len(os.Args) > 2 {
		server.ListenAndServeTLS(os.Args[2], os.Args[3])
	} else {
		server.ListenAndServe()
	}
}
