SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

INSERT INTO dbos.application_versions (version_id, version_name, version_timestamp, created_at, application_name) VALUES ('869cbf4e-9c73-4a2f-858f-569cd26d3110', 'format-1', 1798367654141, 1798367654141, 'treadle');


INSERT INTO dbos.dbos_migrations (version) VALUES (142);


INSERT INTO dbos.workflow_status (workflow_uuid, status, name, authenticated_user, assumed_role, authenticated_roles, request, output, error, executor_id, created_at, updated_at, application_version, application_id, class_name, config_name, recovery_attempts, queue_name, workflow_timeout_ms, workflow_deadline_epoch_ms, inputs, started_at_epoch_ms, deduplication_id, priority, queue_partition_key, forked_from, owner_xid, parent_workflow_id, serialization, delay_until_epoch_ms, was_forked_from, rate_limited, completed_at, attributes, schedule_name, debounce_deadline_epoch_ms, is_debounced, application_name, creator_xid, suspend_key, archive_pending, result_waiter_ids, object_name, object_id) VALUES ('a3c29e013ddc', 'PENDING', 'job', NULL, NULL, NULL, NULL, NULL, NULL, 'w8d75e18d', 1798367654252, 1798367654252, 'format-1', '', NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, '0f8c4629-5c0a-4c84-8f4d-ebdc71ae6530', NULL, 'portable_json', NULL, false, false, NULL, 'null', NULL, NULL, false, 'treadle', '0f8c4629-5c0a-4c84-8f4d-ebdc71ae6530', NULL, NULL, NULL, NULL, NULL);
INSERT INTO dbos.workflow_status (workflow_uuid, status, name, authenticated_user, assumed_role, authenticated_roles, request, output, error, executor_id, created_at, updated_at, application_version, application_id, class_name, config_name, recovery_attempts, queue_name, workflow_timeout_ms, workflow_deadline_epoch_ms, inputs, started_at_epoch_ms, deduplication_id, priority, queue_partition_key, forked_from, owner_xid, parent_workflow_id, serialization, delay_until_epoch_ms, was_forked_from, rate_limited, completed_at, attributes, schedule_name, debounce_deadline_epoch_ms, is_debounced, application_name, creator_xid, suspend_key, archive_pending, result_waiter_ids, object_name, object_id) VALUES ('fe781a64539f', 'SUCCESS', 'job', NULL, NULL, NULL, NULL, NULL, NULL, 'w8d75e18d', 1798367654271, 1798367654898, 'format-1', '', NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798367654898, 'null', NULL, NULL, false, 'treadle', 'ad2181cc-741d-4702-a364-0f049192d84f', NULL, NULL, NULL, NULL, NULL);
INSERT INTO dbos.workflow_status (workflow_uuid, status, name, authenticated_user, assumed_role, authenticated_roles, request, output, error, executor_id, created_at, updated_at, application_version, application_id, class_name, config_name, recovery_attempts, queue_name, workflow_timeout_ms, workflow_deadline_epoch_ms, inputs, started_at_epoch_ms, deduplication_id, priority, queue_partition_key, forked_from, owner_xid, parent_workflow_id, serialization, delay_until_epoch_ms, was_forked_from, rate_limited, completed_at, attributes, schedule_name, debounce_deadline_epoch_ms, is_debounced, application_name, creator_xid, suspend_key, archive_pending, result_waiter_ids, object_name, object_id) VALUES ('31dc73b95a6a', 'PENDING', 'job', NULL, NULL, NULL, NULL, NULL, NULL, 'w8d75e18d', 1798367655075, 1798367655075, 'format-1', '', NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, '60a95bbe-78b5-4e1b-ac3f-3a7c8c0a059c', NULL, 'portable_json', NULL, false, false, NULL, 'null', NULL, NULL, false, 'treadle', '60a95bbe-78b5-4e1b-ac3f-3a7c8c0a059c', NULL, NULL, NULL, NULL, NULL);


INSERT INTO dbos.operation_outputs (workflow_uuid, function_id, function_name, output, error, child_workflow_id, started_at_epoch_ms, completed_at_epoch_ms, serialization, application_name, retention_timestamp) VALUES ('fe781a64539f', 1, 'work', '{"kind":"failed","detail":"It ended as gate_failed. The gate failed. `! grep -rs --exclude-dir=''.?*'' --exclude=treadle.toml BROKEN .` ended with exit code 1:\n./broken:BROKEN","base":null,"work":null,"retry_at":null}', NULL, NULL, 1798367654273, 1798367654762, 'portable_json', 'treadle', 1798367654767);
INSERT INTO dbos.operation_outputs (workflow_uuid, function_id, function_name, output, error, child_workflow_id, started_at_epoch_ms, completed_at_epoch_ms, serialization, application_name, retention_timestamp) VALUES ('fe781a64539f', 2, 'review', '{"kind":"failed","detail":"It ended as gate_failed. The gate failed. `! grep -rs --exclude-dir=''.?*'' --exclude=treadle.toml BROKEN .` ended with exit code 1:\n./broken:BROKEN","base":null,"work":null,"retry_at":null}', NULL, NULL, 1798367654768, 1798367654875, 'portable_json', 'treadle', 1798367654877);
INSERT INTO dbos.operation_outputs (workflow_uuid, function_id, function_name, output, error, child_workflow_id, started_at_epoch_ms, completed_at_epoch_ms, serialization, application_name, retention_timestamp) VALUES ('fe781a64539f', 3, 'settle', 'null', NULL, NULL, 1798367654878, 1798367654889, 'portable_json', 'treadle', 1798367654890);


INSERT INTO dbos.workflow_input (workflow_uuid, inputs, retention_timestamp) VALUES ('a3c29e013ddc', '{"namedArgs":{},"positionalArgs":["attempt","a3c29e013ddc",null]}', 1798367654254);
INSERT INTO dbos.workflow_input (workflow_uuid, inputs, retention_timestamp) VALUES ('fe781a64539f', '{"namedArgs":{},"positionalArgs":["attempt","fe781a64539f",null]}', 1798367654272);
INSERT INTO dbos.workflow_input (workflow_uuid, inputs, retention_timestamp) VALUES ('31dc73b95a6a', '{"namedArgs":{},"positionalArgs":["attempt","31dc73b95a6a",null]}', 1798367655076);


INSERT INTO dbos.workflow_output (workflow_uuid, output, error, retention_timestamp) VALUES ('fe781a64539f', 'null', NULL, 1798367654898);


INSERT INTO public.treadle_control (format, paused, held, merger, target, last_number, errors, trips, held_until, spent, overspent) VALUES (1, '', '', '', 'main', 0, 0, 0, 0, 0.375, false);


INSERT INTO public.treadle_needs (task, needed) VALUES ('next', 'unsaved');


INSERT INTO public.treadle_passed (tree) VALUES ('4b36dfd79db36d8c59d1fb032de66b57f0457b65');


INSERT INTO public.treadle_tasks (seq, id, text, state, reason, question, answers, feedback, attempts, failures, conflicts, errors, ref, base, work, commit, job, worker, cost) VALUES (3, 'next', 'touch next', 'queued', '', '', '', '', 0, 0, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.treadle_tasks (seq, id, text, state, reason, question, answers, feedback, attempts, failures, conflicts, errors, ref, base, work, commit, job, worker, cost) VALUES (1, 'unsaved', 'touch committed && git add committed && git commit -qm ''Add a file''; echo more | tee -a unsaved base.txt # stall', 'working', '', '', '', '', 1, 0, 0, 0, NULL, NULL, NULL, NULL, 'a3c29e013ddc', 'w8d75e18d', 0.125);
INSERT INTO public.treadle_tasks (seq, id, text, state, reason, question, answers, feedback, attempts, failures, conflicts, errors, ref, base, work, commit, job, worker, cost) VALUES (2, 'saved', 'if [ -e saved ]; then echo later >> saved; rm -f broken; else echo first > saved; echo BROKEN > broken; fi # stall when resumed', 'working', '', '', '', 'It ended as gate_failed. The gate failed. `! grep -rs --exclude-dir=''.?*'' --exclude=treadle.toml BROKEN .` ended with exit code 1:
./broken:BROKEN', 2, 1, 0, 0, 'refs/treadle/tasks/saved/fe781a64539f', 'bd670cd5ebb721e56cec44379d98c3f9ba72bc30', '337ac68b5cd955ae281f1088f8b8143247b99fc2', NULL, '31dc73b95a6a', 'w8d75e18d', 0.25);


INSERT INTO public.treadle_workers (id, home, trouble, alive_until) VALUES ('w8d75e18d', '@HOST@:@ROOT@/repo/.treadle', '', 1798367674.200622);


SELECT pg_catalog.setval('public.treadle_endings_seq_seq', 1, false);


SELECT pg_catalog.setval('public.treadle_tasks_seq_seq', 3, true);


