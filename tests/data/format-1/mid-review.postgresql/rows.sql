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

INSERT INTO dbos.application_versions (version_id, version_name, version_timestamp, created_at, application_name) VALUES ('12e7d165-cdfd-42b9-94b3-9865ebfe877a', 'format-1', 1798367667842, 1798367667842, 'treadle');


INSERT INTO dbos.dbos_migrations (version) VALUES (142);


INSERT INTO dbos.workflow_status (workflow_uuid, status, name, authenticated_user, assumed_role, authenticated_roles, request, output, error, executor_id, created_at, updated_at, application_version, application_id, class_name, config_name, recovery_attempts, queue_name, workflow_timeout_ms, workflow_deadline_epoch_ms, inputs, started_at_epoch_ms, deduplication_id, priority, queue_partition_key, forked_from, owner_xid, parent_workflow_id, serialization, delay_until_epoch_ms, was_forked_from, rate_limited, completed_at, attributes, schedule_name, debounce_deadline_epoch_ms, is_debounced, application_name, creator_xid, suspend_key, archive_pending, result_waiter_ids, object_name, object_id) VALUES ('d230e5a80d18', 'PENDING', 'job', NULL, NULL, NULL, NULL, NULL, NULL, 'w9ffd6e99', 1798367667953, 1798367667953, 'format-1', '', NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, '792bc666-3a07-4acd-a22f-8657abfce6c0', NULL, 'portable_json', NULL, false, false, NULL, 'null', NULL, NULL, false, 'treadle', '792bc666-3a07-4acd-a22f-8657abfce6c0', NULL, NULL, NULL, NULL, NULL);


INSERT INTO dbos.operation_outputs (workflow_uuid, function_id, function_name, output, error, child_workflow_id, started_at_epoch_ms, completed_at_epoch_ms, serialization, application_name, retention_timestamp) VALUES ('d230e5a80d18', 1, 'work', '{"kind":"ready","detail":"","base":"4b3c143c1672b7e1d0e898d4d4832886d8331dcd","work":"bbc7bfebc57d5fc916a4b7829660ad6fda13c41b","retry_at":null}', NULL, NULL, 1798367667959, 1798367668437, 'portable_json', 'treadle', 1798367668441);


INSERT INTO dbos.workflow_input (workflow_uuid, inputs, retention_timestamp) VALUES ('d230e5a80d18', '{"namedArgs":{},"positionalArgs":["attempt","d230e5a80d18",null]}', 1798367667955);


INSERT INTO public.treadle_control (format, paused, held, merger, target, last_number, errors, trips, held_until, spent, overspent) VALUES (1, '', '', '', 'main', 0, 0, 0, 0, 0.125, false);


INSERT INTO public.treadle_needs (task, needed) VALUES ('next', 'reviewed');


INSERT INTO public.treadle_passed (tree) VALUES ('4b36dfd79db36d8c59d1fb032de66b57f0457b65');
INSERT INTO public.treadle_passed (tree) VALUES ('04f5b698ae6c2975346bd024547a32e2c24423b3');


INSERT INTO public.treadle_tasks (seq, id, text, state, reason, question, answers, feedback, attempts, failures, conflicts, errors, ref, base, work, commit, job, worker, cost) VALUES (2, 'next', 'touch next', 'queued', '', '', '', '', 0, 0, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.treadle_tasks (seq, id, text, state, reason, question, answers, feedback, attempts, failures, conflicts, errors, ref, base, work, commit, job, worker, cost) VALUES (1, 'reviewed', 'echo once >> reviewed', 'working', '', '', '', '', 1, 0, 0, 0, 'refs/treadle/tasks/reviewed/d230e5a80d18', '4b3c143c1672b7e1d0e898d4d4832886d8331dcd', 'bbc7bfebc57d5fc916a4b7829660ad6fda13c41b', NULL, 'd230e5a80d18', 'w9ffd6e99', 0.125);


INSERT INTO public.treadle_workers (id, home, trouble, alive_until) VALUES ('w9ffd6e99', '@HOST@:@ROOT@/repo/.treadle', '', 1798367687.904828);


SELECT pg_catalog.setval('public.treadle_endings_seq_seq', 1, false);


SELECT pg_catalog.setval('public.treadle_tasks_seq_seq', 2, true);


