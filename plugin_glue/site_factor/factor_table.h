/* The site-factors file, parsed. Knows nothing of Slurm; docs/reference/plugins.md gives the format. */
#ifndef FACTOR_TABLE_H
#define FACTOR_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FACTOR_MAX_BYTES (1 << 20)
#define FACTOR_MAX_ENTRIES 10000

typedef struct {
	uint32_t job_id; /* raw: a task of an array has its own */
	int64_t submit_s;
	uint32_t restarts;
	uint32_t cpus;
	uint32_t limit_min; /* 0 for no limit */
	uint32_t factor;
} factor_entry_t;

typedef struct {
	int64_t written_s;
	int64_t expires_s;
	size_t count;
	factor_entry_t entries[FACTOR_MAX_ENTRIES]; /* by rising job_id */
} factor_table_t;

bool factor_is_ours(int64_t factor);

/* Return NULL, or what is wrong, with the table left empty. `text` need not end in NUL. */
const char *factor_table_parse(factor_table_t *table, const char *text, size_t size);

bool factor_table_is_current(const factor_table_t *table, int64_t now_s);

/* Return NULL if the table has no such job. */
const factor_entry_t *factor_table_find(const factor_table_t *table, uint32_t job_id);

#endif
