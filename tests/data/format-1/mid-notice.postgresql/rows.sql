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

INSERT INTO dbos.application_versions (version_id, version_name, version_timestamp, created_at, application_name) VALUES ('4b4fced8-0d4a-4d00-a269-a29ac479a840', 'format-1', 1798367700700, 1798367700700, 'treadle');


INSERT INTO dbos.dbos_migrations (version) VALUES (142);


INSERT INTO dbos.workflow_status (workflow_uuid, status, name, authenticated_user, assumed_role, authenticated_roles, request, output, error, executor_id, created_at, updated_at, application_version, application_id, class_name, config_name, recovery_attempts, queue_name, workflow_timeout_ms, workflow_deadline_epoch_ms, inputs, started_at_epoch_ms, deduplication_id, priority, queue_partition_key, forked_from, owner_xid, parent_workflow_id, serialization, delay_until_epoch_ms, was_forked_from, rate_limited, completed_at, attributes, schedule_name, debounce_deadline_epoch_ms, is_debounced, application_name, creator_xid, suspend_key, archive_pending, result_waiter_ids, object_name, object_id) VALUES ('95a29b231059', 'SUCCESS', 'job', NULL, NULL, NULL, NULL, NULL, NULL, 'w6221ef54', 1798367700837, 1798367701629, 'format-1', '', NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798367701629, 'null', NULL, NULL, false, 'treadle', '63020a86-058f-42b0-aa6b-61229842e043', NULL, NULL, NULL, NULL, NULL);
INSERT INTO dbos.workflow_status (workflow_uuid, status, name, authenticated_user, assumed_role, authenticated_roles, request, output, error, executor_id, created_at, updated_at, application_version, application_id, class_name, config_name, recovery_attempts, queue_name, workflow_timeout_ms, workflow_deadline_epoch_ms, inputs, started_at_epoch_ms, deduplication_id, priority, queue_partition_key, forked_from, owner_xid, parent_workflow_id, serialization, delay_until_epoch_ms, was_forked_from, rate_limited, completed_at, attributes, schedule_name, debounce_deadline_epoch_ms, is_debounced, application_name, creator_xid, suspend_key, archive_pending, result_waiter_ids, object_name, object_id) VALUES ('land-b4d6f01a7d03', 'SUCCESS', 'job', NULL, NULL, NULL, NULL, NULL, NULL, 'w6221ef54', 1798367701702, 1798367701857, 'format-1', '', NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798367701857, 'null', NULL, NULL, false, 'treadle', 'd4b7dec3-4196-4d73-96e8-598bad965b91', NULL, NULL, NULL, NULL, NULL);
INSERT INTO dbos.workflow_status (workflow_uuid, status, name, authenticated_user, assumed_role, authenticated_roles, request, output, error, executor_id, created_at, updated_at, application_version, application_id, class_name, config_name, recovery_attempts, queue_name, workflow_timeout_ms, workflow_deadline_epoch_ms, inputs, started_at_epoch_ms, deduplication_id, priority, queue_partition_key, forked_from, owner_xid, parent_workflow_id, serialization, delay_until_epoch_ms, was_forked_from, rate_limited, completed_at, attributes, schedule_name, debounce_deadline_epoch_ms, is_debounced, application_name, creator_xid, suspend_key, archive_pending, result_waiter_ids, object_name, object_id) VALUES ('end-9decd8f71cb819f1', 'PENDING', 'job', NULL, NULL, NULL, NULL, NULL, NULL, 'w6221ef54', 1798367701950, 1798367701950, 'format-1', '', NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, '3b4ef3ed-6bc7-4e73-b80c-d51a9d8d7ea1', NULL, 'portable_json', NULL, false, false, NULL, 'null', NULL, NULL, false, 'treadle', '3b4ef3ed-6bc7-4e73-b80c-d51a9d8d7ea1', NULL, NULL, NULL, NULL, NULL);


INSERT INTO dbos.operation_outputs (workflow_uuid, function_id, function_name, output, error, child_workflow_id, started_at_epoch_ms, completed_at_epoch_ms, serialization, application_name, retention_timestamp) VALUES ('95a29b231059', 1, 'work', '{"kind":"ready","detail":"","base":"e03bbdf84def6df60405859a0b08d16a154315d8","work":"0f6dc2d5f7cd8b7145f38daa44dcd82a69d87f8a","retry_at":null}', NULL, NULL, 1798367700843, 1798367701421, 'portable_json', 'treadle', 1798367701425);
INSERT INTO dbos.operation_outputs (workflow_uuid, function_id, function_name, output, error, child_workflow_id, started_at_epoch_ms, completed_at_epoch_ms, serialization, application_name, retention_timestamp) VALUES ('95a29b231059', 2, 'review', '{"kind":"ready","detail":"","base":"e03bbdf84def6df60405859a0b08d16a154315d8","work":"0f6dc2d5f7cd8b7145f38daa44dcd82a69d87f8a","retry_at":null}', NULL, NULL, 1798367701427, 1798367701597, 'portable_json', 'treadle', 1798367701599);
INSERT INTO dbos.operation_outputs (workflow_uuid, function_id, function_name, output, error, child_workflow_id, started_at_epoch_ms, completed_at_epoch_ms, serialization, application_name, retention_timestamp) VALUES ('95a29b231059', 3, 'settle', 'null', NULL, NULL, 1798367701600, 1798367701615, 'portable_json', 'treadle', 1798367701617);
INSERT INTO dbos.operation_outputs (workflow_uuid, function_id, function_name, output, error, child_workflow_id, started_at_epoch_ms, completed_at_epoch_ms, serialization, application_name, retention_timestamp) VALUES ('land-b4d6f01a7d03', 1, 'move', '{"worker":"w6221ef54","old":"e03bbdf84def6df60405859a0b08d16a154315d8","stack":[{"task_id":"noticed","work":"0f6dc2d5f7cd8b7145f38daa44dcd82a69d87f8a","commit":"a6de3251732a377911a98787bf50d7edb989d193"}]}', NULL, NULL, 1798367701704, 1798367701838, 'portable_json', 'treadle', 1798367701840);
INSERT INTO dbos.operation_outputs (workflow_uuid, function_id, function_name, output, error, child_workflow_id, started_at_epoch_ms, completed_at_epoch_ms, serialization, application_name, retention_timestamp) VALUES ('land-b4d6f01a7d03', 2, 'record', 'null', NULL, NULL, 1798367701841, 1798367701852, 'portable_json', 'treadle', 1798367701853);


INSERT INTO dbos.workflow_input (workflow_uuid, inputs, retention_timestamp) VALUES ('95a29b231059', '{"namedArgs":{},"positionalArgs":["attempt","95a29b231059",null]}', 1798367700839);
INSERT INTO dbos.workflow_input (workflow_uuid, inputs, retention_timestamp) VALUES ('land-b4d6f01a7d03', '{"namedArgs":{},"positionalArgs":["landing","land-b4d6f01a7d03",{"worker":"w6221ef54","old":"e03bbdf84def6df60405859a0b08d16a154315d8","stack":[{"task_id":"noticed","work":"0f6dc2d5f7cd8b7145f38daa44dcd82a69d87f8a","commit":"a6de3251732a377911a98787bf50d7edb989d193"}]}]}', 1798367701703);
INSERT INTO dbos.workflow_input (workflow_uuid, inputs, retention_timestamp) VALUES ('end-9decd8f71cb819f1', '{"namedArgs":{},"positionalArgs":["ending","end-9decd8f71cb819f1",{"seq":1,"key":"9decd8f71cb819f1","task_id":"noticed","state":"merged","reason":"","commit":"a6de3251732a377911a98787bf50d7edb989d193"}]}', 1798367701951);


INSERT INTO dbos.workflow_output (workflow_uuid, output, error, retention_timestamp) VALUES ('95a29b231059', 'null', NULL, 1798367701629);
INSERT INTO dbos.workflow_output (workflow_uuid, output, error, retention_timestamp) VALUES ('land-b4d6f01a7d03', 'null', NULL, 1798367701857);


INSERT INTO public.treadle_control (format, paused, held, merger, target, last_number, errors, trips, held_until, spent, overspent) VALUES (1, '', '', '', 'main', 0, 0, 0, 0, 0.125, false);


INSERT INTO public.treadle_needs (task, needed) VALUES ('next', 'noticed');


INSERT INTO public.treadle_passed (tree) VALUES ('4b36dfd79db36d8c59d1fb032de66b57f0457b65');
INSERT INTO public.treadle_passed (tree) VALUES ('4e68e699bd39cbb9d088cbec5fadc0746a2b8908');


INSERT INTO public.treadle_tasks (seq, id, text, state, reason, question, answers, feedback, attempts, failures, conflicts, errors, ref, base, work, commit, job, worker, cost) VALUES (1, 'noticed', 'echo once >> noticed', 'merged', '', '', '', '', 1, 0, 0, 0, 'refs/treadle/tasks/noticed/95a29b231059', 'e03bbdf84def6df60405859a0b08d16a154315d8', '0f6dc2d5f7cd8b7145f38daa44dcd82a69d87f8a', 'a6de3251732a377911a98787bf50d7edb989d193', NULL, NULL, 0.125);
INSERT INTO public.treadle_tasks (seq, id, text, state, reason, question, answers, feedback, attempts, failures, conflicts, errors, ref, base, work, commit, job, worker, cost) VALUES (2, 'next', 'touch next', 'queued', '', '', '', '', 0, 0, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);


INSERT INTO public.treadle_workers (id, home, trouble, alive_until) VALUES ('w6221ef54', '@HOST@:@ROOT@/repo/.treadle', '', 1798367720.785725);


SELECT pg_catalog.setval('public.treadle_endings_seq_seq', 1, true);


SELECT pg_catalog.setval('public.treadle_tasks_seq_seq', 2, true);


