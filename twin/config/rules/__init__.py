"""The keys of each kind of `[[alarm]]` table. `twin.config.alarm_rules` gathers the kinds."""
