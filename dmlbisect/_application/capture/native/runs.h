/* Records each run with its inputs and its outputs. runs.py reads them. */

/* Reading from the GPU's memory stalls it. After a session's first runs, it gets this part of the time. */
enum { FIRST_RUNS = 8, READING_PART = 20, MOST_THREADS = 64 };
static Word started, reading, running, running_on_directml;

/* Reads what is in the GPU's memory, if there is time for that. Returns whether all is readable. */
static BOOL read_all(Object *session, Tensors *list)
{
    BOOL is_readable = TRUE;
    Word before = now();
    BOOL may_read = session->runs <= FIRST_RUNS || reading < (before - started) / READING_PART;
    for (Tensor *each = list->items; is_readable && each < list->items + list->count; each++) {
        if (each->on_gpu && each->bytes && may_read)
            read_back(session, each), reading += now() - before, before = now();
        is_readable = element_size(each->type) && (each->data || !each->bytes);
        if (!is_readable && may_read && session->runs <= FIRST_RUNS)
            begin(&calls, "unreadable"), number(session->number), text(each->name), number(each->type), end();
    }
    return is_readable;
}

static Word bytes_of(Tensors *list)
{
    Word bytes = 0;
    for (Word n = 0; n < list->count; n++)
        bytes += list->items[n].bytes;
    return bytes;
}

/* Ends a record with the tensors, if they are kept, and drops the copies from the GPU. */
static void end_with(Tensors *list, BOOL are_kept)
{
    for (Tensor *each = list->items; each < list->items + list->count; each++) {
        if (are_kept) {
            text(each->name), text(_itoa(each->type, (char[16]){0}, 10));
            field(each->shape, 8 * each->rank), field(each->data, each->bytes);
        }
        if (each->on_gpu)
            free(each->owned), each->data = each->owned = NULL;
    }
    end();
}

/* Writes down each output that is bound to the buffer of an input. Returns whether any tensor is on the GPU. */
static BOOL note_buffers(Object *session, Object *feed)
{
    BOOL on_gpu = FALSE, is_early = session->runs <= FIRST_RUNS;
    for (Tensor *input = feed->inputs.items; input < feed->inputs.items + feed->inputs.count; input++)
        on_gpu |= input->on_gpu;
    for (Tensor *output = feed->outputs.items; output < feed->outputs.items + feed->outputs.count; output++) {
        on_gpu |= output->on_gpu;
        for (Word n = 0; is_early && output->address && n < feed->inputs.count; n++)
            if (feed->inputs.items[n].address == output->address)
                begin(&calls, "shared"), number(session->number), text(output->name), text(feed->inputs.items[n].name), end();
    }
    return on_gpu;
}

/* Counts a run that begins, and writes down each new most of runs at once. */
static void count_run(Object *session)
{
    Word all = running_on_directml += session->on_directml;
    running++, session->running += session->on_directml;
    for (Object *each = objects; all > 1 && each; each = each->next)
        if (each->running && (all > each->most_in_process || each->running > each->most_running)) {
            each->most_in_process = max(all, each->most_in_process);
            each->most_running = max(each->running, each->most_running);
            begin(&calls, "overlap"), number(each->number), number(all), number(each->running), end();
        }
}

static void note_thread(Object *session)
{
    if (session->last_thread != GetCurrentThreadId() && session->changes_of_thread++ < MOST_THREADS)
        begin(&calls, "thread"), number(session->number), number(session->last_thread = GetCurrentThreadId()), end();
}

/* Returns whether the inputs could be kept. */
static BOOL begin_run(Object *session, Object *feed, BOOL is_bound)
{
    turn(!running);
    session->runs++, count_run(session), note_thread(session);
    is_bound |= note_buffers(session, feed);
    BOOL is_kept = read_all(session, &feed->inputs);
    if (is_kept)
        wait_for_room(bytes_of(&feed->inputs) + session->output_bytes);
    is_kept = is_kept && book(bytes_of(&feed->inputs));
    begin(&runs, "run"), number(session->number), number(session->runs), number(now());
    number(is_bound), number(is_kept), end_with(&feed->inputs, is_kept);
    return is_kept;
}

static void end_run(Object *session, Word place, Word status, Tensors *outputs)
{
    running--, running_on_directml -= session->on_directml, session->running -= session->on_directml;
    if (outputs->count)
        session->output_bytes = bytes_of(outputs);
    BOOL are_kept = read_all(session, outputs) && book(bytes_of(outputs));
    begin(&runs, "end"), number(session->number), number(place), text(error_of(status));
    number(status && (int)CALL(real[ERROR_CODE], status) == INVALID_ARGUMENT), end_with(outputs, are_kept);
}

/* Lists the outputs of a binding, which keeps them alive. */
static void put_bound(Tensors *list, Word binding)
{
    Word allocator, *lengths, *values, count = 0, same_count = 0;
    char *names, *name;
    if (!ASK(ALLOCATOR, &allocator) || !ASK(BOUND_NAMES, binding, allocator, &names, &lengths, &count) || !count)
        return;
    if (ASK(BOUND_VALUES, binding, allocator, &values, &same_count) && same_count) {
        for (Word n = 0, start = 0; n < same_count; start += lengths[n++]) {
            if ((name = calloc(lengths[n] + 1, 1)))
                put(list, memcpy(name, names + start, lengths[n]), values[n], FALSE), free(name);
            CALL(real[RELEASE_VALUE], values[n]);
        }
        ASK(FREE, allocator, values);
    }
    ASK(FREE, allocator, names), ASK(FREE, allocator, lengths);
}

/* The arguments are those of Run, unless there is a `binding`. */
static Word run(int slot, Word binding, ARGUMENTS)
{
    Word place = 0;
    BOOL is_kept = FALSE;
    Tensors outputs = {0};
    take_turn();
    LOCKED {
        Object *session = find(a), given = {0};
        for (Word n = 0; !binding && c && d && n < e; n++)
            put(&given.inputs, ((char **)c)[n], ((Word *)d)[n], FALSE);
        for (Word n = 0; !binding && f && h && n < g; n++)
            if (((Word *)h)[n])
                put(&given.outputs, ((char **)f)[n], ((Word *)h)[n], FALSE);
        is_kept = begin_run(session, binding ? find(binding) : &given, binding != 0);
        place = session->runs;
        clear(&given.inputs), clear(&given.outputs);
    }
    Word status = real[slot](SAME);
    if (is_kept && !status && binding)
        put_bound(&outputs, binding);
    for (Word n = 0; is_kept && !status && !binding && slot != RUN_ASYNC && n < g; n++)
        put(&outputs, ((char **)f)[n], ((Word *)h)[n], FALSE);
    LOCKED end_run(find(a), place, status, &outputs);
    end_turn();
    clear(&outputs);
    return status;
}

/* onnxruntime uploads an input as it is bound, and the program may then free it. */
static void bind_input(Word binding, Word name, Word value)
{
    LOCKED {
        Tensor *tensor = put(&find(binding)->inputs, (char *)name, value, TRUE);
        if (tensor && tensor->data && (tensor->owned = malloc(tensor->bytes)))
            memcpy(tensor->owned, tensor->data, tensor->bytes);
        if (tensor)
            tensor->data = tensor->owned;
    }
}
