BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('v3.2.0.a');
CREATE TABLE studies (
	study_id INTEGER NOT NULL, 
	study_name VARCHAR(512) NOT NULL, 
	PRIMARY KEY (study_id)
);
INSERT INTO "studies" VALUES(1,'dymag-ode');
CREATE TABLE study_directions (
	study_direction_id INTEGER NOT NULL, 
	direction VARCHAR(8) NOT NULL, 
	study_id INTEGER NOT NULL, 
	objective INTEGER NOT NULL, 
	PRIMARY KEY (study_direction_id), 
	UNIQUE (study_id, objective), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_directions" VALUES(1,'MINIMIZE',1,0);
CREATE TABLE study_system_attributes (
	study_system_attribute_id INTEGER NOT NULL, 
	study_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (study_system_attribute_id), 
	UNIQUE (study_id, "key"), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_system_attributes" VALUES(1,1,'study:metric_names','["score"]');
CREATE TABLE study_user_attributes (
	study_user_attribute_id INTEGER NOT NULL, 
	study_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (study_user_attribute_id), 
	UNIQUE (study_id, "key"), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_user_attributes" VALUES(1,1,'dymag_ode','{"format": 1, "id": "fcefd4860a67", "config": {"the data": "40b7f20ae7cfeed0f6a2d7e58473528b721649b7f4bfaec6b429f29891e9e1e9", "objectives": "[\"score\"]", "search.features.hops": "[1, 2, 3]", "data.name": "\"graphs\"", "data.task": "\"regression\"", "data.computed": "null", "data.edge_target": "null", "data.num_graphs": "1000", "data.num_nodes": "100", "data.seed": "0", "features.laplacian": "\"sym\"", "features.weight": "\"auto\"", "features.directed": "true", "features.symmetrize": "null", "features.times": "2", "features.velocity": "null", "features.solver.method": "\"dopri5\"", "features.solver.rtol": "null", "features.solver.atol": "null", "features.solver.step_size": "null", "features.solver.max_steps": "10000", "features.solver.adjoint": "false", "features.solver.adjoint_method": "null", "features.solver.adjoint_rtol": "null", "features.solver.adjoint_atol": "null", "features.route": "\"auto\"", "features.check": "0.001", "features.dtype": "\"float32\"", "features.hops": "1", "features.moments": "1", "features.orders": "1", "features.signal": "null", "features.context": "false", "features.dynamics.name": "\"sprott\"", "features.dynamics.damping": "0.25", "features.dynamics.coupling": "\"structural\"", "features.dynamics.seed": "0", "features.sources": "\"nodes\"", "features.learn": "[]", "model.name": "\"mlp\"", "model.inputs": "[\"dynamics\"]", "model.hidden": "[3]", "model.dropout": "0.1", "training.folds": "1", "training.split": "\"stratified\"", "training.validation": "0.1", "training.seed": "0", "training.metric": "\"mse\"", "training.epochs": "3", "training.patience": "20", "training.batch_size": "64", "training.learning_rate": "0.03", "training.dynamics_learning_rate": "0.02", "training.weight_decay": "0.01", "training.inner_folds": "null", "training.holdout": "0.2"}}');
INSERT INTO "study_user_attributes" VALUES(2,1,'winner','{"trial": 1, "params": {"features.hops": 1}, "metric": "mse", "validation": 1.5038219576442808, "held_out": 0.6424414780618702, "held_out_rows": 3, "baseline": 1.5946745562130176, "looks": 1}');
CREATE TABLE trial_heartbeats (
	trial_heartbeat_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	heartbeat DATETIME NOT NULL, 
	PRIMARY KEY (trial_heartbeat_id), 
	UNIQUE (trial_id), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
CREATE TABLE trial_intermediate_values (
	trial_intermediate_value_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	step INTEGER NOT NULL, 
	intermediate_value FLOAT, 
	intermediate_value_type VARCHAR(7) NOT NULL, 
	PRIMARY KEY (trial_intermediate_value_id), 
	UNIQUE (trial_id, step), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_intermediate_values" VALUES(1,1,1,2.52442777546329022442e+00,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(2,1,2,1.54664419840964217911e+00,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(3,2,1,8.82427329685952499538e-01,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(4,2,2,1.45495452134759051254e+00,'FINITE');
CREATE TABLE trial_params (
	param_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	param_name VARCHAR(512), 
	param_value FLOAT, 
	distribution_json TEXT, 
	PRIMARY KEY (param_id), 
	UNIQUE (trial_id, param_name), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_params" VALUES(1,1,'features.hops',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [1, 2, 3]}}');
INSERT INTO "trial_params" VALUES(2,2,'features.hops',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [1, 2, 3]}}');
CREATE TABLE trial_system_attributes (
	trial_system_attribute_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (trial_system_attribute_id), 
	UNIQUE (trial_id, "key"), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
CREATE TABLE trial_user_attributes (
	trial_user_attribute_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (trial_user_attribute_id), 
	UNIQUE (trial_id, "key"), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_user_attributes" VALUES(1,1,'score','2.009696297033917');
INSERT INTO "trial_user_attributes" VALUES(2,1,'nfe','68');
INSERT INTO "trial_user_attributes" VALUES(3,1,'seconds','0.0744749350001257');
INSERT INTO "trial_user_attributes" VALUES(4,1,'error','1.3954723796227864e-06');
INSERT INTO "trial_user_attributes" VALUES(5,1,'route','"direct"');
INSERT INTO "trial_user_attributes" VALUES(6,1,'feature_seconds','0.0244389689999025');
INSERT INTO "trial_user_attributes" VALUES(7,2,'score','1.5038219576442808');
INSERT INTO "trial_user_attributes" VALUES(8,2,'nfe','68');
INSERT INTO "trial_user_attributes" VALUES(9,2,'seconds','0.7393923150000319');
INSERT INTO "trial_user_attributes" VALUES(10,2,'error','1.3954723796227864e-06');
INSERT INTO "trial_user_attributes" VALUES(11,2,'route','"direct"');
INSERT INTO "trial_user_attributes" VALUES(12,2,'feature_seconds','0.0');
CREATE TABLE trial_values (
	trial_value_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	objective INTEGER NOT NULL, 
	value FLOAT, 
	value_type VARCHAR(7) NOT NULL, 
	PRIMARY KEY (trial_value_id), 
	UNIQUE (trial_id, objective), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_values" VALUES(1,1,0,2.00969629703391694519e+00,'FINITE');
INSERT INTO "trial_values" VALUES(2,2,0,1.50382195764428083784e+00,'FINITE');
CREATE TABLE trials (
	trial_id INTEGER NOT NULL, 
	number INTEGER, 
	study_id INTEGER, 
	state VARCHAR(8) NOT NULL, 
	datetime_start DATETIME, 
	datetime_complete DATETIME, 
	PRIMARY KEY (trial_id), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "trials" VALUES(1,0,1,'COMPLETE','2027-01-05 18:31:39.214853','2027-01-05 18:31:39.395237');
INSERT INTO "trials" VALUES(2,1,1,'COMPLETE','2027-01-05 18:31:39.411645','2027-01-05 18:31:40.214593');
CREATE TABLE version_info (
	version_info_id INTEGER NOT NULL, 
	schema_version INTEGER, 
	library_version VARCHAR(256), 
	PRIMARY KEY (version_info_id), 
	CHECK (version_info_id=1)
);
INSERT INTO "version_info" VALUES(1,12,'5.1.0');
CREATE UNIQUE INDEX ix_studies_study_name ON studies (study_name);
CREATE INDEX ix_trials_study_id ON trials (study_id);
COMMIT;
