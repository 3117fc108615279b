/*
 * Give pending jobs the site factors of slurm-advisor's file. See docs/reference/plugins.md.
 *
 * Slurm calls both hooks under its job write lock, which thus guards our state too.
 */
#include "config.h"

#include "src/common/slurm_xlator.h"
#include "src/slurmctld/slurmctld.h"

#include <string.h>
#include <time.h>

#include "factor_table.h"
#include "trusted_file.h"

#define DEFAULT_FOLDER "/run/slurm-advisor-feeds"
#define FILE_NAME "site-factors"

/* `slurm-advisor doctor` finds this name in the built file. */
const char plugin_name[] = "slurm-advisor site_factor for Slurm " SLURM_VERSION_STRING;
const char plugin_type[] = "site_factor/advisor";
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

static const char EXPIRED[] = "it has expired, or is dated in the future";

/* Static, so that no allocation can fail inside slurmctld. */
static factor_table_t table;
static char text[FACTOR_MAX_BYTES];
static const char *logged_fault = TRUSTED_FILE_ABSENT;

static void log_if_new(const char *folder, const char *fault)
{
	if (fault == logged_fault)
		return;
	logged_fault = fault;
	if (!fault)
		info("following %s/" FILE_NAME, folder);
	else if (fault == TRUSTED_FILE_ABSENT)
		info("%s/" FILE_NAME " was withdrawn", folder);
	else
		error("%s: ignoring %s/" FILE_NAME ": %s", plugin_type, folder, fault);
}

static void load_table(void)
{
	const char *folder = slurm_conf.site_factor_params, *fault;
	size_t size = 0;

	if (!folder || !*folder)
		folder = DEFAULT_FOLDER;
	fault = trusted_file_read(folder, FILE_NAME, text, sizeof(text), &size);
	if (!fault)
		fault = factor_table_parse(&table, text, size);
	if (!fault && !factor_table_is_current(&table, time(NULL)))
		fault = EXPIRED;
	if (fault)
		table.count = 0;
	log_if_new(folder, fault);
}

/* Since the daemon looked, the job may have come under a rule of the site's. */
static bool may_lift(const job_record_t *job)
{
	bool many_tasks = job->array_recs && job->array_task_id == NO_VAL;

	return IS_JOB_PENDING(job) && job->details && !many_tasks && job->priority != 0 &&
	       !job->direct_set_prio && job->details->nice == NICE_OFFSET && !job->resv_name &&
	       !job->het_job_id;
}

/* A reused id, a requeue and a job that has grown all fail this. */
static bool is_as_advised(const job_record_t *job, const factor_entry_t *entry)
{
	bool longer = entry->limit_min && job->time_limit != NO_VAL &&
		      job->time_limit > entry->limit_min;

	return job->details->submit_time == entry->submit_s &&
	       job->restart_cnt == entry->restarts && job->details->min_cpus <= entry->cpus &&
	       !longer;
}

static uint32_t advised_factor(const job_record_t *job)
{
	const factor_entry_t *entry = factor_table_find(&table, job->job_id);

	return entry && may_lift(job) && is_as_advised(job, entry) ? entry->factor : 0;
}

static bool carries_our_factor(const job_record_t *job)
{
	return factor_is_ours((int64_t)job->site_factor - NICE_OFFSET);
}

static int refresh_factor(void *item, void *unused)
{
	job_record_t *job = item;

	(void)unused;
	if (job->site_factor == NICE_OFFSET || carries_our_factor(job))
		job->site_factor = NICE_OFFSET + advised_factor(job);
	return SLURM_SUCCESS;
}

extern int init(void)
{
	return SLURM_SUCCESS;
}

/* Only Slurm 22.05 asks for this. The folder is looked up anew in each period. */
extern void site_factor_p_reconfig(void)
{
}

/* At submission and at every update. It only ever clears, so that it cannot undo a `revert`. */
extern void site_factor_p_set(job_record_t *job)
{
	if (!carries_our_factor(job))
		return;
	if (!advised_factor(job) || !factor_table_is_current(&table, time(NULL)))
		job->site_factor = NICE_OFFSET;
}

/* Each PriorityCalcPeriod, just before Slurm works out the priorities. */
extern void site_factor_p_update(void)
{
	load_table();
	if (job_list)
		list_for_each(job_list, refresh_factor, NULL);
}
