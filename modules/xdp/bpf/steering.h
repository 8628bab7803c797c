// The three steps of steering a packet, for any XDP program: read its headers, match them against a
// rule from a map, and hand it to an AF_XDP socket. What parse_headers() reads, raw::Parser does.
#pragma once

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <stdbool.h>
// These need the kernel's types first.
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "shared.h"

enum { max_vlan_tags = 2, max_ipv6_extensions = 3 };

struct Headers {
  struct FlowKey key;
  bool more_fragments;
};

/// The part of a frame's first buffer that is yet to be read.
struct Cursor {
  void* next;
  void* end;
};

/// The next `bytes`, or null if the buffer ends before they do.
static __always_inline void* take(struct Cursor* cursor, __u32 bytes) {
  void* const taken = cursor->next;
  if (taken + bytes > cursor->end) return 0;
  cursor->next += bytes;
  return taken;
}

static __always_inline bool is_vlan_tag(__be16 type) {
  return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD) ||
         type == bpf_htons(ETH_P_QINQ1);
}

static __always_inline bool parse_ipv4(struct Cursor* cursor, struct Headers* headers) {
  const struct iphdr* const ip = take(cursor, sizeof *ip);
  if (!ip || ip->version != 4 || (ip->frag_off & bpf_htons(0x1FFF))) return false;
  const __u32 header_bytes = 4 * ip->ihl;
  if (header_bytes < sizeof *ip) return false;
  cursor->next = (void*)ip + header_bytes;
  headers->more_fragments = ip->frag_off & bpf_htons(0x2000);
  headers->key.protocol = ip->protocol;
  headers->key.sender[2] = headers->key.destination[2] = bpf_htonl(0xFFFF);
  headers->key.sender[3] = ip->saddr;
  headers->key.destination[3] = ip->daddr;
  return true;
}

static __always_inline bool parse_ipv6(struct Cursor* cursor, struct Headers* headers) {
  const struct ipv6hdr* const ip = take(cursor, sizeof *ip);
  if (!ip || ip->version != 6) return false;
  __builtin_memcpy(headers->key.sender, &ip->saddr, sizeof ip->saddr);
  __builtin_memcpy(headers->key.destination, &ip->daddr, sizeof ip->daddr);
  __u8 next = ip->nexthdr;
  for (int count = 0; count < max_ipv6_extensions; ++count) {
    if (next != IPPROTO_FRAGMENT && next != IPPROTO_HOPOPTS && next != IPPROTO_DSTOPTS) break;
    const __u8* const extension = take(cursor, 8);
    if (!extension) return false;
    if (next == IPPROTO_FRAGMENT) {
      if (extension[2] || (extension[3] & 0xF8)) return false;
      headers->more_fragments |= extension[3] & 1;
    } else {
      cursor->next += 8 * extension[1];
    }
    next = extension[0];
  }
  headers->key.protocol = next;
  return true;
}

/// Fills `headers`, which must be zero. False unless the frame has the ports of UDP or TCP, which
/// only the first of a datagram's fragments does.
static __always_inline bool parse_headers(const struct xdp_md* frame, struct Headers* headers) {
  struct Cursor cursor = {(void*)(long)frame->data, (void*)(long)frame->data_end};
  const struct ethhdr* const ethernet = take(&cursor, sizeof *ethernet);
  if (!ethernet) return false;
  __be16 type = ethernet->h_proto;
  for (int count = 0; count < max_vlan_tags && is_vlan_tag(type); ++count) {
    const __be16* const tag = take(&cursor, 4);
    if (!tag) return false;
    type = tag[1];
  }
  const bool ip = type == bpf_htons(ETH_P_IP)
                      ? parse_ipv4(&cursor, headers)
                      : type == bpf_htons(ETH_P_IPV6) && parse_ipv6(&cursor, headers);
  if (!ip || (headers->key.protocol != IPPROTO_UDP && headers->key.protocol != IPPROTO_TCP)) {
    return false;
  }
  const __be16* const ports = take(&cursor, 4);
  if (!ports) return false;
  headers->key.sender_port = ports[0];
  headers->key.destination_port = ports[1];
  return true;
}

/// Whether `rules`, a map from __u32 to FlowRule, has a rule at `index` that matches.
static __always_inline bool matches_rule(void* rules, __u32 index, const struct FlowKey* key) {
  const struct FlowRule* const rule = bpf_map_lookup_elem(rules, &index);
  if (!rule || !rule->enabled) return false;
#define DIFFERENCE(field) ((key->field ^ rule->value.field) & rule->mask.field)
  __u32 difference = DIFFERENCE(sender_port) | DIFFERENCE(destination_port) | DIFFERENCE(protocol);
  for (int word = 0; word < 4; ++word) {
    difference |= DIFFERENCE(sender[word]) | DIFFERENCE(destination[word]);
  }
#undef DIFFERENCE
  return difference == 0;
}

/// The socket of each receive queue. The loader sets how many there may be.
struct {
  __uint(type, BPF_MAP_TYPE_XSKMAP);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u32);
} sockets SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct Missed);
} missed SEC(".maps");

/// The verdict that hands the frame to its queue's socket, or counts it and leaves it to the
/// kernel. A fragment is of no use without the others. Metadata, which only a program before this
/// one can add, would be copied into the headroom, and so over the end of the frame before.
static __always_inline int redirect_to_socket(const struct xdp_md* frame,
                                              const struct Headers* headers) {
  const bool has_metadata = (void*)(long)frame->data_meta < (void*)(long)frame->data;
  if (!headers->more_fragments && !has_metadata &&
      bpf_redirect_map(&sockets, frame->rx_queue_index, XDP_PASS) == XDP_REDIRECT) {
    return XDP_REDIRECT;
  }
  const __u32 only = 0;
  struct Missed* const counts = bpf_map_lookup_elem(&missed, &only);
  if (!counts) return XDP_PASS;
  if (headers->more_fragments) {
    __sync_fetch_and_add(&counts->fragmented, 1);
  } else if (has_metadata) {
    __sync_fetch_and_add(&counts->with_metadata, 1);
  } else {
    __sync_fetch_and_add(&counts->on_other_queues, 1);
  }
  return XDP_PASS;
}
