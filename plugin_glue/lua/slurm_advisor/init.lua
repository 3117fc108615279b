-- The entry point: dofile(this)(config) gives `submit` and `modify`. See docs/reference/plugins.md.
--
-- This file alone decides which jobs are sensitive, so that a fault in the others costs an
-- ordinary job only its hint, and gets a sensitive job refused.

local FOLDER = debug.getinfo(1, "S").source:match("^@(.*)/") or "."
local NO_VAL = 4294967294
local INVALID_FEATURE = 2029 -- Slurm's code, which its Lua table does not name
local STATES = 256 -- of a job's state, below its flags; 0 is pending
local DEFAULTS = {
    trusted_feature = "trusted",
    sensitive_accounts = {},
    sensitive_qos = {},
    lending_qos = {},
    feeds = "/run/slurm-advisor-feeds",
}

local last_logged
local function log_once(fault)
    if fault ~= last_logged then slurm.log_error("slurm-advisor: %s", tostring(fault)) end
    last_logged = fault
end

-- A part that does not load raises its error whenever it is used.
local function part(name, ...)
    local loaded, result = pcall(function(...)
        return assert(loadfile(FOLDER .. "/" .. name .. ".lua"))(...)
    end, ...)
    if loaded and type(result) == "table" then return result end
    log_once(result)
    return setmetatable({}, { __index = function() error(tostring(result), 0) end })
end

local function with_defaults(given)
    for key in pairs(given) do
        if DEFAULTS[key] == nil then log_once("unknown key in the config: " .. tostring(key)) end
    end
    return setmetatable({}, { __index = function(_, key) return given[key] or DEFAULTS[key] end })
end

local function set_of(names)
    local set = {}
    for _, entry in pairs(type(names) == "table" and names or { names }) do
        for name in tostring(entry):lower():gmatch("[^,]+") do set[name] = true end
    end
    return set
end

local function given(value)
    return value ~= "" and value or nil
end

local function default_partition(partitions)
    for name, partition in pairs(partitions or {}) do
        if partition.flag_default == 1 then return name end
    end
end

-- Slurm looks the default up by the request's own account and partition, which may be unstated.
local function default_qos(request, account, partition)
    local lent = {}
    for field, value in pairs({ account = account, partition = partition }) do
        if request[field] == nil then request[field], lent[field] = value, true end
    end
    local qos = request.default_qos
    for field in pairs(lent) do request[field] = "" end -- which unsets it
    return qos
end

return function(given_config)
    local config = with_defaults(given_config or {})
    local accounts, qos_names = set_of(config.sensitive_accounts), set_of(config.sensitive_qos)
    local lending = set_of(config.lending_qos)
    local constraint = part("constraint")
    local trust = part("trust", constraint, config.trusted_feature)
    local hints = part("hints", constraint, config.feeds, log_once)
    local sensitive_leader = {} -- by user: of the heterogeneous job being submitted

    local function is_sensitive(account, qos, comment)
        for name in (qos or ""):lower():gmatch("[^,]+") do
            if qos_names[name] then return true end
        end
        return accounts[(account or ""):lower()] or (comment or ""):lower():find("^sensitive") ~= nil
    end

    local function asks_as_sensitive(request, partitions)
        local qos = given(request.qos)
        if not qos and next(qos_names) then
            qos = default_qos(request, nil, default_partition(partitions))
        end
        return is_sensitive(given(request.account) or request.default_account, qos, request.comment)
    end

    local function becomes_sensitive(change, job)
        local account, qos = change.account or job.account, change.qos or job.qos
        if account == "" then account = change.default_account end
        if qos == "" then qos = default_qos(change, job.account, job.partition) end
        return is_sensitive(account, qos, change.comment or job.comment)
    end

    -- Each rule returns why the job must be refused, or nothing.

    local function at_submit(request, partitions)
        local sensitive, offset = asks_as_sensitive(request, partitions), request.het_job_offset
        if offset == 0 then
            sensitive_leader[request.user_id] = sensitive or nil
        elseif offset and offset < NO_VAL then
            -- The batch script runs on the first component, which has passed by now.
            if sensitive and not sensitive_leader[request.user_id] then
                return "make the first component sensitive too"
            end
            sensitive = sensitive_leader[request.user_id]
        end
        if sensitive then return trust.confine_new(request) end
    end

    local function at_modify(change, job)
        local was, will_be = is_sensitive(job.account, job.qos, job.comment), becomes_sensitive(change, job)
        if will_be and not was then return trust.confine_anew(change, job) end
        if was then return trust.keep_confined(change, job) end
        -- It may have been sensitive once, and only its constraint remembers that.
        local names_trusted = (job.features or ""):find(tostring(config.trusted_feature), 1, true)
        if names_trusted and (change.features or change.prefer) and trust.confines(job.features) then
            return trust.keep_confined(change, job)
        end
    end

    local function refusal_by(rule, ...)
        local ran, refusal = pcall(rule, ...)
        if ran then return refusal end
        log_once(refusal)
        return "the rule that confines it is out of order; tell your administrator"
    end

    -- A loan is for the job as it was. Ending it within the edit leaves no moment to start in.
    local function end_loan(change, job)
        local own = (job.qos or ""):match("^(.+)_loan$")
        if lending[own] and job.job_state % STATES == 0 and (change.qos or job.qos) == job.qos then
            change.qos = own
        end
    end

    local advisor = {}

    function advisor.submit(request, partitions)
        local refusal = refusal_by(at_submit, request, partitions)
        if refusal then
            slurm.log_user("%s", "This job is sensitive, and was refused: " .. refusal)
            return INVALID_FEATURE
        end
        local ran, fault = pcall(function()
            hints.give(request, partitions, request.partition or default_partition(partitions))
        end)
        if not ran then log_once(fault) end
        return slurm.SUCCESS
    end

    function advisor.modify(change, job)
        end_loan(change, job)
        local refusal = refusal_by(at_modify, change, job)
        if not refusal then return slurm.SUCCESS end
        slurm.log_info("slurm-advisor: refused an update of sensitive job %.0f: %s", job.job_id, refusal)
        return INVALID_FEATURE
    end

    return advisor
end
