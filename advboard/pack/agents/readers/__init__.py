"""Reading what a submitter brings: trials in each known layout, task lists, graphs and trigger images."""
