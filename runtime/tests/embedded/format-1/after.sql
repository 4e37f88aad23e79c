delete from t where id in (1, 2, 150, 275, 299, 300, 301, 303, 1001, 1003)
update t set v = v + 1, s = 'changed' where id in (7, 14, 200)
delete from u where k = 2
insert into u values (0, 6), (1, 9)
delete from types where b
insert into types values (false, -1, -0.5, -1.25, '', '1969-12-31', '00:00', '1969-12-31 23:59', array['new'])
insert into many values (1), (30001)
insert into a values (1, 35, 0.1, 0.1, 'e', '2026-01-01 00:01:45'), (4, 5, 0, 0, 'f', '2026-01-01 00:01:50'), (1, 99, 0, 0, 'late', '2026-01-01 00:00:01')
insert into a values (2, 50, 9.5, 9.5, 'z', '2026-01-01 00:03:00')
