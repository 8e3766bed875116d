#include "server/commands/streams/entry_replies.h"

/* What an entry's reply takes beyond its packed bytes: once, and for each field. */
enum { ENTRY_OVERHEAD_BYTES = 128, FIELD_OVERHEAD_BYTES = 64 };

/* With more fields than this, room is reserved for each in turn, since the overhead is a generous bound. */
enum { FIELDS_RESERVED_AT_ONCE = 256 };

static char *put_id(entry_writer *writer, char *end, stream_id id) {
    if (!writer->ms_length || writer->ms != stream_id_ms(id)) {
        writer->ms = stream_id_ms(id);
        writer->ms_length = (size_t)(id_put_ms(writer->ms_text, id) - writer->ms_text);
    }
    end = reply_put_header(end, '$', writer->ms_length + count_digits(stream_id_sequence(id)));
    memcpy(end, writer->ms_text, sizeof writer->ms_text); /* a fixed size is quicker to copy */
    return slice_copy(id_put_sequence(end + writer->ms_length, id), SLICE("\r\n"));
}

void entry_writer_add(entry_writer *writer, const stream_entry *entry) {
    packed_fields rest = entry->fields;
    size_t count = fields_take_count(&rest), reserved = count <= FIELDS_RESERVED_AT_ONCE ? count : 0;
    size_t packed_bytes = reserved ? rest.names.length + rest.values.length : 0;
    char *end = reply_reserve(writer->reply, ENTRY_OVERHEAD_BYTES + packed_bytes + reserved * FIELD_OVERHEAD_BYTES);
    if (!end) return;
    end = reply_put_header(put_id(writer, slice_copy(end, SLICE("*2\r\n")), entry->id), '*', 2 * count);
    char digits[INTEGER_TEXT_BYTES];
    slice name, value;
    for (size_t i = 0; i < reserved; i++) {
        fields_take_name(&rest, &name);
        fields_take_value(&rest, &value, digits);
        end = reply_put_bulk(reply_put_bulk(end, name), value);
    }
    reply_advance_to(writer->reply, end);
    for (size_t i = reserved; i < count; i++) {
        fields_take_name(&rest, &name);
        fields_take_value(&rest, &value, digits);
        reply_bulk(writer->reply, name);
        reply_bulk(writer->reply, value);
    }
}

void reply_stream_range(reply *reply, const stream *stream, id_range range, bool is_backwards, size_t limit) {
    size_t mark = reply_mark(reply), most = MIN(limit, stream->length), count = 0;
    reply_array(reply, most);
    entry_writer writer = {reply};
    stream_walker walker;
    stream_walk(&walker, stream, range, is_backwards);
    for (stream_entry each; count < most && !reply->is_refused && stream_next(&walker, &each); count++)
        entry_writer_add(&writer, &each);
    reply_recount(reply, mark, most, count);
}
