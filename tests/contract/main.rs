//! Custody's promises, each tested through generated clients, mutual TLS and real stores.
//!
//! `drills` stops, kills or starves a fleet of its own. `make test-quick` leaves it out.

mod audit {
    mod trail;
    mod tree;
}

mod broker {
    mod approvals;
    mod arguments;
    mod bindings;
    mod calls;
    mod connections;
    mod credentials;
    mod egress;
    mod mcp;
    mod oauth;
    mod once;
    mod replies;
    mod sources;
}

mod cli {
    mod broker;
    mod commands;
    mod continuity;
    mod import;
    mod import_account;
    mod import_memories;
    mod inspect;
    mod library;
    mod lifecycle;
    mod memory;
    mod runs;
    mod shell;
    mod snapshot;
}

mod continuity {
    mod brief;
    mod cache;
    mod distill;
    mod erasure;
    mod experience;
    mod log;
    mod rules;
}

mod drills {
    mod broker_crash;
    mod broker_leaks;
    mod broker_vault;
    mod chaos;
    mod claims;
    mod crash;
    mod deadline;
    mod doctor;
    mod erasure;
    mod erasure_verify;
    mod failing_work;
    mod failover;
    mod fairness;
    mod lifecycle;
    mod load;
    mod managed;
    mod outbox;
    mod pool;
    mod postgres;
    mod privacy_check;
    mod replicas;
    mod restore;
    mod rolling;
    mod rotation;
    mod scheduler;
    mod slots;
    mod snapshot_collectors;
    mod snapshot_crash;
    mod snapshot_limits;
    mod stale_index;
    mod tour;
    mod trail;
    mod valkey;
    mod vectors;
}

mod guarantees;

mod journal {
    mod append;
    mod branches;
    mod context;
    mod forks;
    mod input;
    mod live;
    mod members;
    mod parts;
    mod plain_appends;
    mod presence;
    mod read;
    mod sharing;
    mod sidebar;
    mod usage;
    mod watch;
}

mod library {
    mod claims;
    mod files;
    mod model;
    mod projects;
    mod search;
    mod sharing;
}

mod lifecycle {
    mod erasure;
    mod export;
    mod export_format;
    mod holds;
    mod late_writes;
    mod model;
    mod origins;
    mod others;
    mod retention;
    mod two_people;
}

mod memory {
    mod curation;
    mod keys;
    mod keys_rules;
    mod links;
    mod providers;
    mod records;
    mod repeats;
    mod search;
    mod sources;
}

mod redaction;

mod reference;

mod retrieval {
    mod filters;
    mod hot;
    mod index;
    mod languages;
    mod search;
    mod unicode;
    mod upgrade;
}

mod runs {
    mod audience;
    mod claims;
    mod profiles;
    mod tasks;
    mod traces;
    mod turns;
}

mod runtime {
    mod bounds;
    mod callers;
    mod cases;
    mod docket;
    pub mod everything;
    mod fixed_limits;
    mod inventory;
    mod limits;
    mod logbook;
    mod malformed;
    mod metrics;
    mod notes;
    mod packages;
    pub mod pocket;
    mod programs;
    mod released;
    mod repeats;
    mod scene;
    mod schema;
    pub mod settings;
    mod shelf;
    mod telemetry;
    mod walk;
}

mod snapshot {
    mod access;
    mod archive;
    mod browse;
    mod changes;
    mod damage;
    mod exact;
    mod protocol;
    mod retention;
}

mod state {
    mod records;
    mod removal;
}
