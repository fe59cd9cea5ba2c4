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

INSERT INTO dbos.application_versions (version_id, version_name, version_timestamp, created_at, application_name) VALUES ('1c49aa6e-9433-450c-9645-8adcf517a3f2', 'format-1', 1798367682791, 1798367682791, 'treadle');


INSERT INTO dbos.dbos_migrations (version) VALUES (142);


INSERT INTO dbos.workflow_status (workflow_uuid, status, name, authenticated_user, assumed_role, authenticated_roles, request, output, error, executor_id, created_at, updated_at, application_version, application_id, class_name, config_name, recovery_attempts, queue_name, workflow_timeout_ms, workflow_deadline_epoch_ms, inputs, started_at_epoch_ms, deduplication_id, priority, queue_partition_key, forked_from, owner_xid, parent_workflow_id, serialization, delay_until_epoch_ms, was_forked_from, rate_limited, completed_at, attributes, schedule_name, debounce_deadline_epoch_ms, is_debounced, application_name, creator_xid, suspend_key, archive_pending, result_waiter_ids, object_name, object_id) VALUES ('64af885549eb', 'SUCCESS', 'job', NULL, NULL, NULL, NULL, NULL, NULL, 'w405ec43b', 1798367682944, 1798367683757, 'format-1', '', NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798367683757, 'null', NULL, NULL, false, 'treadle', '9aa42ae7-04f1-4462-b2df-de214af15401', NULL, NULL, NULL, NULL, NULL);
INSERT INTO dbos.workflow_status (workflow_uuid, status, name, authenticated_user, assumed_role, authenticated_roles, request, output, error, executor_id, created_at, updated_at, application_version, application_id, class_name, config_name, recovery_attempts, queue_name, workflow_timeout_ms, workflow_deadline_epoch_ms, inputs, started_at_epoch_ms, deduplication_id, priority, queue_partition_key, forked_from, owner_xid, parent_workflow_id, serialization, delay_until_epoch_ms, was_forked_from, rate_limited, completed_at, attributes, schedule_name, debounce_deadline_epoch_ms, is_debounced, application_name, creator_xid, suspend_key, archive_pending, result_waiter_ids, object_name, object_id) VALUES ('land-94983eda50a6', 'PENDING', 'job', NULL, NULL, NULL, NULL, NULL, NULL, 'w405ec43b', 1798367683968, 1798367683968, 'format-1', '', NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, 'e635541a-8e09-43a7-83c7-901dd2cb356d', NULL, 'portable_json', NULL, false, false, NULL, 'null', NULL, NULL, false, 'treadle', 'e635541a-8e09-43a7-83c7-901dd2cb356d', NULL, NULL, NULL, NULL, NULL);


INSERT INTO dbos.operation_outputs (workflow_uuid, function_id, function_name, output, error, child_workflow_id, started_at_epoch_ms, completed_at_epoch_ms, serialization, application_name, retention_timestamp) VALUES ('64af885549eb', 1, 'work', '{"kind":"ready","detail":"","base":"5193bb68f7dd23be9b21c90e73d24276f3ab1dd3","work":"a3271ff95e1f38ec9743a2ce651827899f11590a","retry_at":null}', NULL, NULL, 1798367682951, 1798367683516, 'portable_json', 'treadle', 1798367683520);
INSERT INTO dbos.operation_outputs (workflow_uuid, function_id, function_name, output, error, child_workflow_id, started_at_epoch_ms, completed_at_epoch_ms, serialization, application_name, retention_timestamp) VALUES ('64af885549eb', 2, 'review', '{"kind":"ready","detail":"","base":"5193bb68f7dd23be9b21c90e73d24276f3ab1dd3","work":"a3271ff95e1f38ec9743a2ce651827899f11590a","retry_at":null}', NULL, NULL, 1798367683523, 1798367683728, 'portable_json', 'treadle', 1798367683730);
INSERT INTO dbos.operation_outputs (workflow_uuid, function_id, function_name, output, error, child_workflow_id, started_at_epoch_ms, completed_at_epoch_ms, serialization, application_name, retention_timestamp) VALUES ('64af885549eb', 3, 'settle', 'null', NULL, NULL, 1798367683731, 1798367683747, 'portable_json', 'treadle', 1798367683748);


INSERT INTO dbos.workflow_input (workflow_uuid, inputs, retention_timestamp) VALUES ('64af885549eb', '{"namedArgs":{},"positionalArgs":["attempt","64af885549eb",null]}', 1798367682946);
INSERT INTO dbos.workflow_input (workflow_uuid, inputs, retention_timestamp) VALUES ('land-94983eda50a6', '{"namedArgs":{},"positionalArgs":["landing","land-94983eda50a6",{"worker":"w405ec43b","old":"5193bb68f7dd23be9b21c90e73d24276f3ab1dd3","stack":[{"task_id":"landing","work":"a3271ff95e1f38ec9743a2ce651827899f11590a","commit":"3f9d8bd729e1e04672815bedd8fbb1faf15cebce"}]}]}', 1798367683969);


INSERT INTO dbos.workflow_output (workflow_uuid, output, error, retention_timestamp) VALUES ('64af885549eb', 'null', NULL, 1798367683757);


INSERT INTO public.treadle_control (format, paused, held, merger, target, last_number, errors, trips, held_until, spent, overspent) VALUES (1, '', '', 'w405ec43b', 'main', 0, 0, 0, 0, 0.125, false);


INSERT INTO public.treadle_needs (task, needed) VALUES ('next', 'landing');


INSERT INTO public.treadle_passed (tree) VALUES ('4b36dfd79db36d8c59d1fb032de66b57f0457b65');
INSERT INTO public.treadle_passed (tree) VALUES ('a324cafec42f982e997a908eb09bb99e8a6d1e34');


INSERT INTO public.treadle_tasks (seq, id, text, state, reason, question, answers, feedback, attempts, failures, conflicts, errors, ref, base, work, commit, job, worker, cost) VALUES (2, 'next', 'touch next', 'queued', '', '', '', '', 0, 0, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.treadle_tasks (seq, id, text, state, reason, question, answers, feedback, attempts, failures, conflicts, errors, ref, base, work, commit, job, worker, cost) VALUES (1, 'landing', 'echo once >> landing', 'merging', '', '', '', '', 1, 0, 0, 0, 'refs/treadle/tasks/landing/64af885549eb', '5193bb68f7dd23be9b21c90e73d24276f3ab1dd3', 'a3271ff95e1f38ec9743a2ce651827899f11590a', NULL, NULL, NULL, 0.125);


INSERT INTO public.treadle_workers (id, home, trouble, alive_until) VALUES ('w405ec43b', '@HOST@:@ROOT@/repo/.treadle', '', 1798367702.885393);


SELECT pg_catalog.setval('public.treadle_endings_seq_seq', 1, false);


SELECT pg_catalog.setval('public.treadle_tasks_seq_seq', 2, true);


