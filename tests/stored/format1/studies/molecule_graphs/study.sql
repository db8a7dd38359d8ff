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
INSERT INTO "study_user_attributes" VALUES(1,1,'dymag_ode','{"format": 1, "id": "46bf99130662", "config": {"the data": "bc328ecb9711e490e670d260728d18604b42827c1d22fde8dad535366f275724", "objectives": "[\"score\"]", "search.features.hops": "[1, 2, 3]", "data.name": "\"graphs\"", "data.task": "\"regression\"", "data.computed": "null", "data.edge_target": "null", "data.num_graphs": "1000", "data.num_nodes": "100", "data.seed": "0", "features.laplacian": "\"sym\"", "features.weight": "\"auto\"", "features.directed": "false", "features.symmetrize": "null", "features.times": "2", "features.velocity": "null", "features.solver.method": "\"dopri5\"", "features.solver.rtol": "null", "features.solver.atol": "null", "features.solver.step_size": "null", "features.solver.max_steps": "10000", "features.solver.adjoint": "false", "features.solver.adjoint_method": "null", "features.solver.adjoint_rtol": "null", "features.solver.adjoint_atol": "null", "features.route": "\"auto\"", "features.check": "0.001", "features.dtype": "\"float32\"", "features.hops": "1", "features.moments": "1", "features.orders": "1", "features.signal": "\"x\"", "features.context": "false", "features.dynamics.name": "\"heat\"", "features.dynamics.diffusivity": "1.0", "features.sources": "\"nodes\"", "features.learn": "[]", "model.name": "\"extra_trees\"", "model.inputs": "[\"dynamics\"]", "model.trees": "2", "model.leaf": "1", "model.columns": "null", "training.folds": "1", "training.split": "\"stratified\"", "training.validation": "0.1", "training.seed": "0", "training.metric": "\"mse\"", "training.epochs": "3", "training.patience": "20", "training.batch_size": "64", "training.learning_rate": "0.03", "training.dynamics_learning_rate": "0.02", "training.weight_decay": "0.01", "training.inner_folds": "null", "training.holdout": "0.2"}}');
INSERT INTO "study_user_attributes" VALUES(2,1,'winner','{"trial": 0, "params": {"features.hops": 2}, "metric": "mse", "validation": 1.9297695514019575, "held_out": 0.6410800201814086, "held_out_rows": 5, "baseline": 0.7539450119852692, "looks": 1}');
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
INSERT INTO "trial_intermediate_values" VALUES(1,1,1,1.88068345976273421094e+00,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(2,1,2,1.89592508563414430255e+00,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(3,2,1,1.56603752408881735647e+00,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(4,2,2,1.78330211018784878795e+00,'FINITE');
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
INSERT INTO "trial_user_attributes" VALUES(1,1,'score','1.9297695514019575');
INSERT INTO "trial_user_attributes" VALUES(2,1,'nfe','146');
INSERT INTO "trial_user_attributes" VALUES(3,1,'seconds','0.017209000000320884');
INSERT INTO "trial_user_attributes" VALUES(4,1,'error','9.193512770133676e-07');
INSERT INTO "trial_user_attributes" VALUES(5,1,'route','"spectral"');
INSERT INTO "trial_user_attributes" VALUES(6,1,'feature_seconds','0.0028633829999762384');
INSERT INTO "trial_user_attributes" VALUES(7,2,'score','2.083625082152281');
INSERT INTO "trial_user_attributes" VALUES(8,2,'nfe','146');
INSERT INTO "trial_user_attributes" VALUES(9,2,'seconds','0.011904353999852901');
INSERT INTO "trial_user_attributes" VALUES(10,2,'error','9.193512770133676e-07');
INSERT INTO "trial_user_attributes" VALUES(11,2,'route','"spectral"');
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
INSERT INTO "trial_values" VALUES(1,1,0,1.92976955140195749471e+00,'FINITE');
INSERT INTO "trial_values" VALUES(2,2,0,2.08362508215228103836e+00,'FINITE');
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
INSERT INTO "trials" VALUES(1,0,1,'COMPLETE','2027-01-05 18:31:37.847337','2027-01-05 18:31:37.963802');
INSERT INTO "trials" VALUES(2,1,1,'COMPLETE','2027-01-05 18:31:37.979886','2027-01-05 18:31:38.065310');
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
