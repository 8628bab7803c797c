#include "transports/rdma_bed.hpp"

#include "transports/bed.hpp"

namespace headrace::test {
namespace {

BedKind rdma_bed(const char* name, const char* query, BedTraits traits) {
  traits.sender_waits = traits.ends_with_sender = traits.lends = true;
  return {.name = name,
          .traits = traits,
          .make = [query] { return std::make_unique<PlainBed>(rdma_source(query)); },
          .why_unavailable = why_no_rdma,
          .requirement = "rdma"};
}

const AddBed whole{
    rdma_bed("rdma", "", {.max_packet_bytes = bed_header_bytes + large_payload_bytes})};
const AddBed split{rdma_bed("rdma_split", "?split=host", {.splits = true})};

}  // namespace
}  // namespace headrace::test
