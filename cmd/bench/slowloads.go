package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"example.com/leasehold/gateway/resp"
)

// slowLoad is one slow command, sent again and again by a careless tenant.
type slowLoad struct {
	name    string
	data    []collection
	command []string
	// Each connection sends pipeline commands at once. They are spread over gateways.
	connections, pipeline, gateways int
}

func slowLoads() []slowLoad {
	member := func(i int) []string { return []string{"member:" + strconv.Itoa(i)} }
	scattered := func(i int) string { return strconv.Itoa(i * 7919 % 1_000_003) }
	scored := func(i int) []string { return append([]string{scattered(i)}, member(i)...) }
	place := func(i int) []string {
		return append([]string{fmt.Sprint(13 + float64(i%400)/1000), fmt.Sprint(52 + float64(i/400)/1000)}, member(i)...)
	}
	two := func(verb string, size int, element func(int) []string) []collection {
		return []collection{{[]string{verb, "a"}, size, element}, {[]string{verb, "b"}, size, element}}
	}
	one := func(verb string, size int, element func(int) []string) []collection {
		return two(verb, size, element)[:1]
	}
	crowded := func(name string, data []collection, command string) slowLoad {
		return slowLoad{name: name, data: data, command: strings.Fields(command), connections: connections, pipeline: 1, gateways: 1}
	}

	lrem := crowded("LREM", one("RPUSH", 1_000_000, member), "LREM a 0 absent")
	inPipeline, twoGateways := lrem, lrem
	inPipeline.name, inPipeline.connections, inPipeline.pipeline = "LREM, one pipeline", 1, 200
	twoGateways.name, twoGateways.gateways = "LREM, two gateways", 2
	// The pattern almost matches at every byte of every name.
	longNames := collection{[]string{"MSET"}, 2000, func(i int) []string { return []string{filler(2040) + strconv.Itoa(i), "v"} }}
	scan := crowded("SCAN with MATCH", []collection{longNames}, "SCAN 0 COUNT 10000 MATCH *"+filler(498)+"y")
	scan.connections = 1
	return []slowLoad{
		lrem, inPipeline, twoGateways,
		crowded("SORT", one("RPUSH", 300_000, func(i int) []string { return []string{scattered(i)} }), "SORT a LIMIT 0 10"),
		crowded("GEOSEARCH", one("GEOADD", 150_000, place), "GEOSEARCH a FROMLONLAT 13.2 52.2 BYRADIUS 100 km COUNT 10"),
		crowded("SINTER", two("SADD", 150_000, member), "SINTER a b"),
		crowded("SUNION", two("SADD", 150_000, member), "SUNION a b"),
		crowded("ZUNIONSTORE", two("ZADD", 150_000, scored), "ZUNIONSTORE c 2 a b"),
		crowded("HGETALL", one("HSET", 150_000, func(i int) []string { return append(member(i), "v") }), "HGETALL a"),
		crowded("COPY", one("SADD", 200_000, member), "COPY a b REPLACE"),
		scan,
	}
}

// collection is data that one command adds to, some elements at a time.
type collection struct {
	command []string
	size    int
	element func(i int) []string
}

// fillWith writes collections in steps, and repeats a step that was throttled.
func fillWith(ctx context.Context, to endpoint, data ...collection) error {
	const stepElements = 1000
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	c, err := dial(ctx, to)
	if err != nil {
		return err
	}
	for _, d := range data {
		for first := 0; first < d.size; {
			words := append([]string(nil), d.command...)
			for i := first; i < min(first+stepElements, d.size); i++ {
				words = append(words, d.element(i)...)
			}
			reply, err := c.do(words...)
			if throttled(reply) {
				err = sleep(ctx, 10*time.Millisecond)
			} else {
				first += stepElements
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func throttled(reply []byte) bool {
	return resp.IsError(reply) && string(resp.ErrorCode(reply)) == "THROTTLED"
}
