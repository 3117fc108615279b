-- A whole job_submit.lua. If you have your own, copy the first part into it, and make the two
-- calls after your own changes to the job. See docs/reference/plugins.md.

local MODULE = "/usr/local/share/slurm-advisor/slurm_advisor/init.lua"
local config = {
    trusted_feature = "trusted",
    sensitive_accounts = {},
    sensitive_qos = {},
    lending_qos = {},
    feeds = "/run/slurm-advisor-feeds",
}

-- An error while this script loads would stop slurmctld from starting.
local loaded, advisor = pcall(function() return dofile(MODULE)(config) end)
if not loaded then
    slurm.log_error("slurm-advisor: refusing sensitive jobs, for want of %s", tostring(advisor))
    local function listed(names, name)
        for _, each in ipairs(names) do
            if each:lower() == (name or ""):lower() then return true end
        end
    end
    local function sensitive(account, qos, comment)
        return listed(config.sensitive_accounts, account) or listed(config.sensitive_qos, qos)
            or (comment or ""):lower():find("^sensitive")
    end
    advisor = {}
    function advisor.submit(job)
        local account, qos = job.account or job.default_account, job.qos or job.default_qos
        return sensitive(account, qos, job.comment) and slurm.ERROR or slurm.SUCCESS
    end
    function advisor.modify(change, job)
        local confined = (job.features or ""):find(config.trusted_feature, 1, true)
        local refused = (confined and (change.features or change.prefer))
            or sensitive(change.account, change.qos, change.comment)
        return refused and slurm.ERROR or slurm.SUCCESS
    end
end

function slurm_job_submit(job_desc, part_list, submit_uid)
    return advisor.submit(job_desc, part_list)
end

function slurm_job_modify(job_desc, job_rec, part_list, modify_uid)
    return advisor.modify(job_desc, job_rec)
end

return slurm.SUCCESS
