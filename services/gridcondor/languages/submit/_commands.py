"""The commands that each become one attribute. The attribute's name may be used as the command, too."""

import re
import signal
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

from .._values import unquote
from ._draft import Draft, Setting, Step, Stored
from ._file_lists import join_path
from ._grid import GRID
from ._resources import cuda_version
from ._universes import VM

_Reader: TypeAlias = Callable[[Setting, Draft], Stored]

_NOTIFICATIONS = ("Never", "Always", "Complete", "Error", "Start")


def _text(setting: Setting, job: Draft) -> Stored:
    return setting.text


def _unquoted(setting: Setting, job: Draft) -> Stored:
    return unquote(setting.text)


def _list(setting: Setting, job: Draft) -> Stored:
    return ",".join(setting.text.replace(",", " ").split())


def _path(setting: Setting, job: Draft) -> Stored:
    return join_path(job.string("Iwd"), setting.text) if job.host.cwd else setting.text


def _boolean(setting: Setting, job: Draft) -> Stored:
    return setting.boolean()


def _integer(setting: Setting, job: Draft) -> Stored:
    return setting.integer()


def _count(setting: Setting, job: Draft) -> Stored:
    if (count := setting.integer()) < 0:
        raise setting.error("it cannot be negative")
    return count


def _shutdown_policy(setting: Setting, job: Draft) -> Stored:
    return replace(setting, text=unquote(setting.text)).choice("WAIT_FOR_NODE0", "WAIT_FOR_ALL")


def _expression(setting: Setting, job: Draft) -> Stored:
    return setting.expression()


def _notification(setting: Setting, job: Draft) -> Stored:
    return _NOTIFICATIONS.index(setting.choice(*_NOTIFICATIONS))


def _signal(setting: Setting, job: Draft) -> Stored:
    for member in signal.Signals:
        if setting.text.upper() in (member.name, member.name[3:], str(member.value)):
            return member.name
    raise setting.is_not("a signal, such as SIGTERM or 15")


def _cuda_version(setting: Setting, job: Draft) -> Stored:
    version = cuda_version(setting.text, minor_scale=1)
    if version is None:
        raise setting.is_not("a version, such as 12 or 12.1")
    return version


# Each entry is command[|alias]=Attribute.
_FOR_ANY_UNIVERSE: dict[_Reader, str] = {
    _text: """
        append_files=AppendFiles aws_region=AWSRegion checkpoint_destination=CheckpointDestination
        aws_access_key_id_file|s3_access_key_id_file|gs_access_key_id_file=EC2AccessKeyId
        aws_secret_access_key_file|s3_secret_access_key_file|gs_secret_access_key_file=EC2SecretAccessKey
        compress_files=CompressFiles cron_day_of_month=CronDayOfMonth cron_day_of_week=CronDayOfWeek
        cron_hour=CronHour cron_minute=CronMinute cron_month=CronMonth dag_node_name=DAGNodeName
        description=JobDescription docker_network_type=DockerNetworkType docker_pull_policy=DockerPullPolicy
        dont_encrypt_input_files=DontEncryptInputFiles dont_encrypt_output_files=DontEncryptOutputFiles
        encrypt_input_files=EncryptInputFiles encrypt_output_files=EncryptOutputFiles fetch_files=FetchFiles
        jar_files=JarFiles job_ad_information_attrs=JobAdInformationAttrs job_machine_attrs=JobMachineAttrs
        local_files=LocalFiles manifest_dir=ManifestDir notify_user=NotifyUser
        on_evict_checks=TransformOnEvict output_destination=OutputDestination
        parallel_script_shadow=ParallelScriptShadow parallel_script_starter=ParallelScriptStarter
        primary_unix_group=PrimaryUnixGroup project_name=ProjectName public_input_files=PublicInputFiles
        remote_grid_resource=Remote_GridResource remote_remote_grid_resource=Remote_Remote_GridResource
        remote_initialdir=RemoteIwd rendezvousdir=RendezvousDir retry_request_disk=RetryRequestDisk
        retry_request_memory=RetryRequestMemory retry_request_memory_increase=RetryRequestMemoryIncrease
        retry_request_memory_max=RetryRequestMemoryMax submit_event_notes=SubmitEventNotes
        submit_event_notes_attrs=SubmitEventNotesAttrs submit_event_user_notes=SubmitEventUserNotes
        tool_daemon_args|tool_daemon_arguments=ToolDaemonArgs transfer_checkpoint_files=TransferCheckpoint
        transfer_plugins=TransferPlugins ulog_execute_attrs=UserLogExecuteEventAttrs
    """,
    _unquoted: """
        batch_id=JobBatchId batch_name=JobBatchName container_target_dir=ContainerTargetDir
        jobset=JobSetName mount_under_scratch=MountUnderScratch starter_debug=JobStarterDebug
        transfer_common_input=CommonInputFiles
    """,
    _list: "email_attributes=EmailAttributes",
    _path: """
        dagman_log=DAGManNodesLog log=UserLog output_directory=OutputDirectory scitokens_file=ScitokensFile
        starter_log=JobStarterLog tool_daemon_cmd=ToolDaemonCmd tool_daemon_error=ToolDaemonError
        tool_daemon_input=ToolDaemonInput tool_daemon_output=ToolDaemonOutput x509userproxy=x509userproxy
    """,
    _boolean: """
        at_most_once=AtMostOnce
        container_is_common=ContainerIsCommon docker_override_entrypoint=DockerOverrideEntrypoint
        docker_send_credentials=DockerSendCredentials encrypt_execute_directory=EncryptExecuteDirectory
        erase_output_and_error_on_restart=EraseOutputAndErrorOnRestart load_profile=LoadProfile
        log_xml=UserLogUseXML manifest=ManifestDesired preserve_relative_paths=PreserveRelativePaths
        run_as_owner=RunAsOwner skip_if_dataflow=SkipIfDataflow stream_error=StreamErr stream_input=StreamIn
        stream_output=StreamOut suspend_job_at_exec=SuspendJobAtExec transfer_container=TransferContainer
        want_io_proxy=WantIOProxy want_job_networking=WantJobNetworking
        wantparallelscheduling=WantParallelScheduling
    """,
    _integer: """
        checkpoint_exit_code=SuccessCheckpointExitCode coresize|core_size=CoreSize dagman_job_id=DAGManJobId
        delegate_job_gsi_credentials_lifetime=DelegateJobGSICredentialsLifetime
        job_machine_attrs_history_length=JobMachineAttrsHistoryLength kill_sig_timeout=KillSigTimeout
        match_list_length=LastMatchListLength max_materialize=JobMaterializeLimit max_retries=JobMaxRetries
        priority|prio=JobPrio success_exit_code=JobSuccessExitCode
    """,
    _expression: """
        allowed_execute_duration=AllowedExecuteDuration allowed_job_duration=AllowedJobDuration
        buffer_block_size=BufferBlockSize buffer_files=BufferFiles buffer_size=BufferSize
        file_remaps=FileRemaps job_max_vacate_time=JobMaxVacateTime keep_claim_idle=KeepClaimIdle
        leave_in_queue=LeaveJobInQueue max_idle|materialize_max_idle=JobMaterializeMaxIdle
        max_job_retirement_time=MaxJobRetirementTime max_transfer_input_mb=MaxTransferInputMB
        max_transfer_output_mb=MaxTransferOutputMB next_job_start_delay=NextJobStartDelay noop_job=IsNoopJob
        noop_job_exit_code=NoopJobExitCode noop_job_exit_signal=NoopJobExitSignal on_exit_hold=OnExitHold
        on_exit_hold_reason=OnExitHoldReason on_exit_hold_subcode=OnExitHoldSubCode periodic_hold=PeriodicHold
        periodic_hold_reason=PeriodicHoldReason periodic_hold_subcode=PeriodicHoldSubCode
        periodic_release=PeriodicRelease periodic_remove=PeriodicRemove periodic_vacate=PeriodicVacate
        rank|preferences=Rank stack_size=StackSize want_graceful_removal=WantGracefulRemoval
        worker_classes=WorkerClasses
    """,
    _count: "max_workers=MaxWorkers",
    _shutdown_policy: "parallel_shutdown_policy=ParallelShutdownPolicy",
    _notification: "notification=JobNotification",
    _signal: "hold_kill_sig=HoldKillSig kill_sig=KillSig remove_kill_sig=RemoveKillSig",
    _cuda_version: "cuda_version=CUDAVersion",
}
_FOR_GRID: dict[_Reader, str] = {
    _text: """
        arc_application=ArcApplication arc_data_staging=ArcDataStaging arc_resources=ArcResources
        arc_rte=ArcRte azure_admin_key=AzureAdminKey azure_admin_username=AzureAdminUsername
        azure_image=AzureImage azure_location=AzureLocation azure_size=AzureSize
        cloud_label_names=CloudLabelNames ec2_access_key_id=EC2AccessKeyId ec2_ami_id=EC2AmiID
        ec2_availability_zone=EC2AvailabilityZone ec2_block_device_mapping=EC2BlockDeviceMapping
        ec2_ebs_volumes=EC2ElasticBlockStorageVolumes ec2_elastic_ip=EC2ElasticIp
        ec2_iam_profile_arn=EC2IamProfileArn ec2_iam_profile_name=EC2IamProfileName
        ec2_instance_type=EC2InstanceType ec2_keypair=EC2KeyPair ec2_parameter_names=EC2ParamNames
        ec2_secret_access_key=EC2SecretAccessKey ec2_security_groups=EC2SecurityGroups
        ec2_security_ids=EC2SecurityIDs ec2_spot_price=EC2SpotPrice ec2_tag_names=EC2TagNames
        ec2_user_data=EC2UserData ec2_vpc_ip=EC2VpcIp ec2_vpc_subnet=EC2VpcSubnet gce_account=GceAccount
        gce_image=GceImage gce_machine_type=GceMachineType gce_metadata=GceMetadata
        grid_job_type=GridJobType grid_resource=GridResource
    """,
    _path: """
        azure_auth_file=AzureAuthFile ec2_keypair_file=EC2KeyPairFile ec2_user_data_file=EC2UserDataFile
        gce_auth_file=GceAuthFile gce_json_file=GceJsonFile gce_metadata_file=GceMetadataFile
    """,
    _boolean: "gce_preemptible=GcePreemptible native_script=NativeScript wantnametag=WantNameTag",
}
# For the grid universe, and for any job of a Scheduler that sends them all to a batch system.
_FOR_BATCH: dict[_Reader, str] = {
    _text: "batch_extra_submit_args=BatchExtraSubmitArgs batch_project=BatchProject batch_queue=BatchQueue",
    _boolean: "grid_shell=GridShell",
    _expression: "batch_runtime=BatchRuntime",
}
_FOR_VM: dict[_Reader, str] = {
    _text: """
        vm_disk=VMPARAM_vm_Disk vm_macaddr=JobVM_MACADDR vm_networking_type=JobVMNetworkingType
        vm_type=JobVMType xen_initrd=VMPARAM_Xen_Initrd xen_kernel=VMPARAM_Xen_Kernel
        xen_kernel_params=VMPARAM_Xen_Kernel_Params xen_root=VMPARAM_Xen_Root
    """,
    _boolean: """
        vm_checkpoint=JobVMCheckpoint vm_networking=JobVMNetworking vm_no_output_vm=VMPARAM_No_Output_VM
        vm_vnc=JobVMVNCConsole
    """,
}
_CLOUD_FAMILIES = {"ec2_tag_": "EC2Tag", "ec2_parameter_": "EC2Param_", "cloud_label_": "CloudLabel"}
_CLOUD_PAIR = re.compile(rf"({'|'.join(_CLOUD_FAMILIES)})\w+", re.ASCII)


class _Command(NamedTuple):
    names: tuple[str, ...]
    attribute: str
    read: _Reader
    universe: int | None


def _commands() -> Iterator[_Command]:
    for universe, table in ((GRID, _FOR_GRID), (VM, _FOR_VM), (None, _FOR_BATCH), (None, _FOR_ANY_UNIVERSE)):
        for read, entries in table.items():
            for entry in entries.split():
                names, attribute = entry.split("=")
                yield _Command((*names.split("|"), attribute.lower()), attribute, read, universe)


_BY_NAME = {name: command for command in _commands() for name in command.names}
COMMAND_NAMES = {name for command in _commands() for name in command.names[:-1]}


def steps_for(keys: list[str]) -> list[Step]:
    commands = dict.fromkeys(filter(None, map(_command_named, keys)))
    return [partial(_apply, command) for command in commands]


def is_command(key: str) -> bool:
    return _command_named(key) is not None


def _command_named(key: str) -> _Command | None:
    if key not in _BY_NAME and (found := _CLOUD_PAIR.fullmatch(key)):
        return _Command((key,), _CLOUD_FAMILIES[found[1]] + key[found.end(1) :], _text, GRID)
    return _BY_NAME.get(key)


def _apply(command: _Command, job: Draft) -> None:
    applies = command.universe is None or job.get("JobUniverse") == command.universe
    if applies and (setting := job.setting(*command.names)):
        job.set(command.attribute, command.read(setting, job), setting)
