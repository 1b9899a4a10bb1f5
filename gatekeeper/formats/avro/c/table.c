/* Loads a table, and refuses any that could lead the walk outside of it. */
#include <stdlib.h>
#include <string.h>

#include "decoder.h"

static bool within(int64_t number, int64_t low, int64_t high) { return low <= number && number <= high; }

static bool links_fit(const Header *header, int64_t first, int64_t count) {
    return within(first, 0, header->link_count) && within(count, 0, header->link_count - first);
}

static bool node_is_safe(const Table *table, const Node *node) {
    const Header *header = table->header;
    if (!within(node->kind, 0, NODE_KINDS - 1) || !links_fit(header, node->first_link, node->link_count) ||
        !links_fit(header, node->first_tap, node->tap_count))
        return false;
    if ((node->kind == NODE_ARRAY || node->kind == NODE_MAP) && node->link_count != 1) return false;
    if ((node->kind == NODE_UNION || node->flags & CHECK_DECIMAL) && node->low < 0) return false;
    for (int64_t n = 0; node->kind != NODE_ENUM && n < node->link_count; n++)
        if (!within(table->links[node->first_link + n], 0, header->node_count - 1)) return false;
    for (int64_t n = 0; n < node->tap_count; n++)
        if (!within(table->links[node->first_tap + n], -header->lane_count, header->lane_count - 1)) return false;
    return true;
}

static bool lane_is_safe(const LaneSpec *lane) {
    return within(lane->kind, 0, LANE_KINDS - 1) && within(lane->scale, 0, DECIMAL_DIGITS) &&
           lane->shift <= DECIMAL_DIGITS;
}

static bool header_is_safe(const Header *header, size_t size) {
    if (!within(header->node_count, 1, INT32_MAX) || !within(header->lane_count, 0, INT32_MAX) ||
        !within(header->link_count, 0, INT32_MAX))
        return false;
    size_t stated = sizeof(Header) + (size_t)header->node_count * sizeof(Node) +
                    (size_t)header->lane_count * sizeof(LaneSpec) + (size_t)header->link_count * sizeof(int64_t);
    return size == stated && within(header->max_depth, 0, DEEPEST_LIMIT) &&
           within(header->max_free_values, 0, INT64_MAX / 2) && within(header->values_per_byte, 0, 1024);
}

/* FINE, MALFORMED or NO_MEMORY. Call table_free after any of them. */
Outcome table_load(Table *table, const void *data, size_t size) {
    *table = (Table){0};
    if (size < sizeof(Header)) return MALFORMED;
    /* The copy is aligned, which the caller's bytes need not be. */
    Header *header = table->header = malloc(size);
    if (!header) return NO_MEMORY;
    memcpy(header, data, size);
    if (!header_is_safe(header, size)) return MALFORMED;
    table->nodes = (const Node *)(header + 1);
    table->lanes = (const LaneSpec *)(table->nodes + header->node_count);
    table->links = (const int64_t *)(table->lanes + header->lane_count);
    for (int64_t n = 0; n < header->node_count; n++)
        if (!node_is_safe(table, &table->nodes[n])) return MALFORMED;
    for (int64_t n = 0; n < header->lane_count; n++)
        if (!lane_is_safe(&table->lanes[n])) return MALFORMED;
    return FINE;
}

void table_free(Table *table) { free(table->header); }
